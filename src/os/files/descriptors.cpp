#include "os/files/descriptors.h"

#include <fcntl.h>
#include <sys/resource.h>

#include <algorithm>
#include <memory>

#include "os/clock.h"

namespace nv::os {

// A forked child closes them, and a resumed process sorts them out, before any fate is applied.
NV_SHARED_STATE(KeptDescriptors, kept_descriptors, /*fork=*/kKept, /*resume=*/kKept);

namespace {

long duplicate_high(int number) {
  // Above this, the kernel's table, which every fork copies, would grow for our sake alone.
  constexpr rlim_t kCeiling = 1024;
  rlimit limit{};
  sys(SYS_getrlimit, RLIMIT_NOFILE, &limit);
  const rlim_t ceiling = std::min(limit.rlim_cur, kCeiling);
  long copy = sys(SYS_fcntl, number, F_DUPFD_CLOEXEC, ceiling - ceiling / 4);
  if (copy == -EMFILE || copy == -EINVAL) copy = sys(SYS_fcntl, number, F_DUPFD_CLOEXEC, 3);
  if (failed(copy)) return copy;
  int lowest = kept_descriptors.lowest.load();
  while (copy < lowest && !kept_descriptors.lowest.compare_exchange_weak(lowest, static_cast<int>(copy))) {
  }
  return copy;
}

int next_descriptor(int number, bool only_fixed) {
  int next = -1;
  for (const DescriptorSlot& slot : kept_descriptors.slots) {
    const int kept = slot.number.load();
    if (kept >= 0 && kept >= number && (next < 0 || kept < next) && (!only_fixed || slot.fixed)) next = kept;
  }
  return next;
}

}  // namespace

long keep_descriptor(int number, DescriptorSlot*& slot) {
  for (DescriptorSlot& candidate : kept_descriptors.slots) {
    if (candidate.taken.load() || candidate.taken.exchange(true)) continue;
    const long copy = duplicate_high(number);
    if (failed(copy)) {
      candidate.taken = false;
      return copy;
    }
    candidate.number = static_cast<int>(copy);
    slot = &candidate;
    return 0;
  }
  return -EMFILE;
}

void drop_descriptor(DescriptorSlot& slot) {
  sys(SYS_close, slot.number.exchange(-1));
  slot.fixed = false;
  slot.taken = false;
}

int next_kept_descriptor(int number) { return next_descriptor(number, false); }

int next_fixed_descriptor(int number) { return next_descriptor(number, true); }

long vacate_descriptor(int number) {
  for (DescriptorSlot& slot : kept_descriptors.slots) {
    if (number < 0 || slot.number.load() != number) continue;
    if (slot.fixed) return -EBUSY;
    const long copy = duplicate_high(number);
    if (failed(copy)) return copy;
    if (!slot.number.compare_exchange_strong(number, static_cast<int>(copy))) {
      sys(SYS_close, copy);
      return 0;
    }
    while (slot.users.load() != 0) sleep_for(50us);
    return 0;
  }
  return 0;
}

void forget_kept_descriptors_unless(bool (*has_come_back)(int number)) {
  for (DescriptorSlot& slot : kept_descriptors.slots) {
    if (slot.number < 0 || !has_come_back(slot.number)) std::construct_at(&slot);
    slot.users = 0;
  }
}

void renumber_kept_descriptor(int from, int to) {
  // One that has the new number has not come back.
  for (DescriptorSlot& slot : kept_descriptors.slots) {
    if (slot.number == to) std::construct_at(&slot);
    if (slot.number == from) slot.number = to;
  }
  kept_descriptors.lowest = std::min(kept_descriptors.lowest.load(), to);
}

void close_kept_descriptors() {
  for (DescriptorSlot& slot : kept_descriptors.slots) {
    if (slot.number.load() >= 0) drop_descriptor(slot);
    slot.taken = false;
    slot.users = 0;
  }
  kept_descriptors.lowest = INT_MAX;
}

}  // namespace nv::os

#include "process/memory/calls/overcommit.h"

#include <sys/resource.h>
#include <sys/stat.h>

#include "os/files/line_reader.h"
#include "process/memory/address_space.h"
#include "process/memory/calls/map_calls.h"
#include "process/self.h"
#include "process/zone_owner.h"

namespace nv::process {
namespace {

// No machine has less memory than this, so the kernel's usual rule never refuses less.
constexpr size_t kAlwaysGranted = 64 * kMiB;
// For the runtime's own stacks and arrays, which it cannot do without.
constexpr size_t kRuntimesShare = 16 * kMiB;

struct Promises {
  bool is_strict;
  std::atomic<size_t> by_mappings;
  std::atomic<size_t> by_heap;
  std::atomic<size_t> granted;  // The total of those two that the kernel was last found to have room for.

  void forget_mappings() { by_mappings = granted = 0; }
};
NV_SHARED_STATE(Promises, promises, /*fork=*/&Promises::forget_mappings, /*resume=*/os::kKept);

bool kernel_grants(size_t size, int protection, int flags) {
  const long place = os::sys(SYS_mmap, 0, size, protection, MAP_PRIVATE | MAP_ANONYMOUS | flags, -1, 0);
  if (!os::failed(place)) os::sys(SYS_munmap, place, size);
  return !os::failed(place);
}

// A trial that fails for want of addresses says nothing of memory, and the memory may have its addresses
// already.
bool has_memory_for(size_t size, int flags) {
  return kernel_grants(size, PROT_WRITE, flags) || !kernel_grants(size, PROT_NONE, flags);
}

// What the kernel has charged for already.
size_t touched() {
  struct stat status {};
  memfd->call(SYS_fstat, &status);
  return status.st_blocks * S_BLKSIZE + zone_owner->touched_bytes();
}

}  // namespace

bool is_overcommit_strict() { return os::LineReader("/proc/sys/vm/overcommit_memory").next() == "2"; }

void read_overcommit_rule() { promises.is_strict = is_overcommit_strict(); }

bool may_promise(size_t size, int flags) {
  if (!promises.is_strict || !awake)
    return size <= kAlwaysGranted || has_memory_for(size, flags & MAP_NORESERVE);
  if (size >= kAddressSpaceSize) return false;
  const size_t total = promises.by_mappings + promises.by_heap + size;
  if (total <= promises.granted) return true;
  const size_t uncharged = total - std::min(total, touched()) + kRuntimesShare;
  // Asking for more than is needed spares most of the next questions.
  const bool has_spare = kernel_grants(uncharged + kRuntimesShare, PROT_WRITE, 0);
  promises.granted = has_spare ? total + kRuntimesShare : 0;
  return has_spare || has_memory_for(uncharged, 0);
}

bool may_allocate(size_t size) { return may_promise(size, 0); }

void note_heap_size(size_t size) { promises.by_heap = size; }

bool has_addresses_for(size_t size) {
  rlimit limit{};
  os::sys(SYS_getrlimit, RLIMIT_AS, &limit);
  return limit.rlim_cur == RLIM_INFINITY ||
         (size < limit.rlim_cur && kernel_grants(size + kRuntimesShare, PROT_NONE, MAP_NORESERVE));
}

bool has_memory_to_wake() { return kernel_grants(kRuntimesShare / 4, PROT_WRITE, 0); }

bool is_promised(const Mapping& mapping) {
  return (mapping.backing == Backing::kMemfd || mapping.copy_on_write) && !mapping.is_runtimes &&
         (mapping.protection & PROT_WRITE) != 0;
}

void note_promise(const Mapping& mapping) {
  if (is_promised(mapping)) promises.by_mappings += mapping.range.size();
}

void end_promise(const Mapping& mapping) {
  if (is_promised(mapping)) promises.by_mappings -= mapping.range.size();
}

}  // namespace nv::process

#include "process/memory/withheld.h"

#include <linux/futex.h>
#include <linux/prctl.h>
#include <sched.h>
#include <sys/ioctl.h>
#include <sys/socket.h>

#include "os/files/paths.h"
#include "process/calls/calls.h"
#include "process/gate/buffers.h"
#include "process/gate/table.h"
#include "process/memory/address_space.h"
#include "process/memory/calls/map_calls.h"
#include "process/signals/delivery.h"

namespace nv::process {

NV_SHARED_STATE(std::atomic<Supplier*>, supplier, /*fork=*/os::kReset, /*resume=*/os::kKept);

namespace {

// Each part that arrives apart from its neighbours splits a mapping. With more entries than this, a thread
// waits for all memory, which makes the mappings whole again long before the program could meet the limit.
NV_SHARED_STATE(size_t, most_split_entries, /*fork=*/os::kKept, /*resume=*/os::kKept);

enum class Waiting : uint8_t { kAsInFault, kAsInCall };

bool is_crowded() { return mappings.all().size() > most_split_entries; }

bool is_crowded_now() {
  if (holds_table_lock()) return false;
  const AddressSpaceChange change;
  return is_crowded();
}

bool await_arrival(const Supplier& source, uint32_t seen, Waiting how) {
  if (how == Waiting::kAsInFault) {
    os::futex_wait(source.arrivals, seen);
    return true;
  }
  sleep_in(make_call(SYS_futex, &source.arrivals, FUTEX_WAIT, seen, nullptr));
  return self.busy != 0 || !self.attention || !claim_signal(false);
}

void give_access(ByteRange arrived) {
  AddressSpaceChange change;
  for (Mapping& entry : mappings.isolate(arrived)) {
    if (!entry.is_withheld) continue;
    change.record_arrival(entry);
    const long result = os::sys(SYS_mprotect, entry.range.begin, entry.range.size(), entry.real_protection());
    if (result != 0) os::fatal("cannot give access to memory (see vm.max_map_count): ", os::Errno{result});
  }
  mappings.tidy(arrived);
  if (arrived.size() == kAllMemory.size()) supplier = nullptr;
}

bool bring_range(ByteRange range, Waiting how) {
  Supplier* const source = supplier;
  catch_up_mappings();
  range = range & kAllMemory;
  // Only a thread that is reporting its crash comes here with the lock.
  if (source == nullptr || range.empty() || holds_table_lock()) return true;
  if (range.size() != kAllMemory.size()) {
    const AddressSpaceChange change;
    if (std::ranges::none_of(mappings.overlapping(range), &Mapping::is_withheld)) return true;
    if (is_crowded()) range = kAllMemory;
  }
  for (ByteRange rest = range;;) {
    const uint32_t seen = source->arrivals;
    rest = source->ask_for(rest);
    if (rest.empty()) break;
    if (!await_arrival(*source, seen, how)) return false;
  }
  give_access(source->arrived_around(range));
  return true;
}

// The kernel follows pointers that the gate does not know, or another process gets the memory.
bool may_reach_anything(const Call& call) {
  switch (call.number) {
    case SYS_clone: return (call[0] & CLONE_THREAD) == 0;
    case SYS_ioctl: return _IOC_TYPE(static_cast<uint32_t>(call[1])) != 'T';
    case SYS_prctl: return call.integer(0) == PR_SET_SECCOMP || call.integer(0) == PR_SET_MM;
    case SYS_setsockopt:
      return call.integer(1) == SOL_SOCKET &&
             (call.integer(2) == SO_ATTACH_FILTER || call.integer(2) == SO_ATTACH_REUSEPORT_CBPF);
    case SYS_fork:
    case SYS_vfork:
    case SYS_mlockall:
    case SYS_shmat:
    case SYS_process_vm_readv:
    case SYS_process_vm_writev:
    case SYS_process_madvise:
    case SYS_io_uring_setup:
    case SYS_seccomp:
    case SYS_add_key:
    case SYS_fsconfig:
    case SYS_init_module:
    case SYS_kexec_load: return true;
    default: return spec_of(call.number).handler == on_opaque_call;
  }
}

// For a call that changes mappings, calls visit() with what it may change of those that exist.
template <class Visit>
void for_each_changed_range(const Call& call, Visit visit) {
  const ByteRange first = ByteRange::sized(call[0], call[1]);
  switch (call.number) {
    case SYS_mmap: return visit((call[3] & MAP_FIXED) != 0 ? first : ByteRange{});
    case SYS_brk:
      return grown_break().begin <= first.begin ? visit({first.begin, grown_break().end}) : void();
    case SYS_mremap:
      if ((call[3] & MREMAP_FIXED) != 0) visit(ByteRange::sized(call[4], call[2]));
      return visit(first);
    case SYS_munmap:
    case SYS_mprotect:
    case SYS_pkey_mprotect:
    case SYS_madvise:
    case SYS_mbind:
    case SYS_mlock:
    case SYS_mlock2: return visit(first);
    default: return;
  }
}

}  // namespace

bool withhold(Supplier& source, std::span<const ByteRange> ranges, size_t most_mappings) {
  most_split_entries = std::min(most_mappings, MappingTable::kCapacity) / 2;
  supplier = &source;
  mappings.compact();
  return std::ranges::all_of(ranges, [](const ByteRange& range) {
    if (is_crowded()) return false;
    for (Mapping& entry : mappings.isolate(range)) entry.is_withheld = true;
    return os::sys(SYS_mprotect, range.begin, range.size(), PROT_NONE) == 0;
  });
}

void bring_in(ByteRange range) { bring_range(range, Waiting::kAsInFault); }

bool bring_in_for(const Call& call) {
  if (may_reach_anything(call)) return bring_range(kAllMemory, Waiting::kAsInCall);
  bool is_there = true;
  auto bring = [&](ByteRange range) { is_there = is_there && bring_range(range, Waiting::kAsInCall); };
  // The table leaves out small buffers that the kernel only reads.
  for (const long argument : call.arguments) bring(ByteRange::sized(argument, kPageSize));
  for_each_changed_range(call, [&](ByteRange range) { bring(is_crowded_now() ? kAllMemory : range); });
  const auto visit = [](void* context, ByteRange range, Access) {
    (*static_cast<decltype(bring)*>(context))(range);
  };
  for_each_buffer(call, {visit, &bring});
  return is_there;
}

bool shows_memory(std::string_view path) {
  constexpr std::string_view kNames[] = {"mem",       "maps",    "smaps",    "smaps_rollup",
                                         "numa_maps", "pagemap", "map_files"};
  return path.starts_with("/proc/") && std::ranges::count(kNames, os::base_name_of(path)) != 0;
}

long finish_opening(long descriptor) {
  if (!shows_memory(os::path_of(static_cast<int>(descriptor)).view())) return descriptor;
  if (!bring_range(kAllMemory, Waiting::kAsInCall)) {
    os::sys(SYS_close, descriptor);
    return kRestartAlways;
  }
  spread_mappings();
  return descriptor;
}

}  // namespace nv::process

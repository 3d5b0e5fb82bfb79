#include "process/memory/calls/map_calls.h"

#include <fcntl.h>
#include <linux/mempolicy.h>
#include <sys/shm.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>

#include "os/memory.h"
#include "os/text.h"
#include "process/calls/calls.h"
#include "process/guard.h"
#include "process/memory/address_space.h"
#include "process/memory/advice.h"
#include "process/memory/calls/overcommit.h"
#include "process/memory/files/file_handles.h"
#include "process/memory/files/held_files.h"
#include "process/memory/rings/rings.h"
#include "process/memory/small_mapping.h"
#include "process/memory/uninherited.h"
#include "process/observer.h"
#include "process/self.h"
#include "process/stores/stub_pages.h"
#include "process/zone_owner.h"

namespace nv::process {

NV_SHARED_STATE(bool, has_seals, /*fork=*/os::kKept, /*resume=*/os::kKept);

namespace {

constexpr ByteRange kRuntimeZones{os::kPersistentZone.begin, os::kPrivateZone.end};
constexpr int kPlacement = MAP_FIXED | MAP_FIXED_NOREPLACE | MAP_32BIT;
constexpr int kAnonymous = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE;
constexpr int kAnyProtection = kReadWrite | PROT_EXEC;
constexpr int kDroppable = 0x08;  // A type of mapping, since Linux 6.11.

NV_SHARED_STATE(ByteRange, program_break, /*fork=*/os::kKept, /*resume=*/os::kKept);

Mapping anonymous_memory(int protection, int flags) {
  Mapping mapping{{}, Backing::kMemfd, static_cast<uint8_t>(protection & kAnyProtection)};
  mapping.flags = flags & MAP_NORESERVE;
  return mapping;
}

Advice::Lock lock_for(int flags) {
  return (flags & MAP_LOCKED) != 0 && future_lock == Advice::kUnlocked ? Advice::kLocked : future_lock;
}

bool reaches_runtime(ByteRange range) {
  return range.overlaps(kRuntimeZones) || range.overlaps(kHandleZone) || overlaps_segments(range);
}

// The limits that the kernel would apply to a new mapping, were it what it seems to be. Returns 0 or an
// error.
long check_limits(const Mapping& model, size_t size, int flags) {
  if (model.is_runtimes) return 0;
  if ((flags & MAP_FIXED) == 0 && !has_addresses_for(size)) return -ENOMEM;
  if (model.advice.lock != Advice::kUnlocked && !may_lock(size)) return -EAGAIN;
  return !is_promised(model) || may_promise(size, model.flags) ? 0 : -ENOMEM;
}

// The kernel puts a mapping right beside the libraries. A large one would take the addresses to which the
// patches of their short stores can jump, so it is moved out of their reach.
long take_addresses(Address address, size_t size, int flags) {
  constexpr size_t kLarge = 128 * kMiB;
  constexpr size_t kReach = 4 * kGiB;
  const long place = os::sys(SYS_mmap, address, size, PROT_NONE, kAnonymous | (flags & kPlacement), -1, 0);
  if (os::failed(place) || address != 0 || (flags & kPlacement) != 0 || size < kLarge) return place;
  const Address libraries = address_of(&has_seals);
  size = align_up(size, kPageSize);
  if (!ByteRange::sized(place, size).overlaps({libraries - kReach, libraries + kReach})) return place;
  os::sys(SYS_munmap, place, size);
  const long wider = os::sys(SYS_mmap, 0, size + kReach, PROT_NONE, kAnonymous, -1, 0);
  if (os::failed(wider)) return os::sys(SYS_mmap, 0, size, PROT_NONE, kAnonymous, -1, 0);
  const bool is_below = static_cast<Address>(wider) < libraries;
  os::sys(SYS_munmap, is_below ? wider + size : wider, kReach);
  return is_below ? wider : wider + static_cast<long>(kReach);
}

long map_file(AddressSpaceChange& change, const Call& call, bool is_huge) {
  if ((call[3] & MAP_FIXED) != 0 && is_sealed(ByteRange::sized(call[0], call[1]))) return -EPERM;
  const bool copy_on_write = (call[3] & MAP_TYPE) == MAP_PRIVATE;
  Mapping mapping{{}, Backing::kFile, static_cast<uint8_t>(call[2] & kAnyProtection), copy_on_write};
  mapping.flags =
      call.integer(3) & (MAP_NORESERVE | ((call[3] & MAP_TYPE) == MAP_SHARED_VALIDATE ? MAP_SYNC : 0));
  mapping.advice.lock = lock_for(call.integer(3));
  const long source = hold_file(call.integer(4));
  if (os::failed(source)) return source;
  long address = check_limits(mapping, call[1], call.integer(3));
  if (address == 0)
    address = os::sys(SYS_mmap, call[0], call[1], mapping.real_protection(), call[3], call[4], call[5]);
  if (os::failed(address)) {
    close_unused_files(change);
    return address;
  }
  mapping.range = ByteRange::sized(address, call[1]).whole_pages();
  mapping.source = static_cast<int>(source);
  mapping.offset = call[5];
  mapping.is_huge = is_huge;
  mapping.is_ring = is_ring_descriptor(call.integer(4));
  if (!copy_on_write && !mapping.is_ring && (call[3] & MAP_HUGETLB) == 0) pass_to_new_threads(mapping.range);
  give_advice(mapping);
  change.await_lazy_removals();
  change.record(mapping);
  // Later, the kernel may refuse: the ring can be resized, and a part of it can be protected.
  if (mapping.is_ring) change.await_everyone();
  return address;
}

long map_file_making_room(const Call& call, bool is_huge = false) {
  constexpr int kMostRounds = 8;  // Other threads may take the room that was made.
  for (int round = 0;; ++round) {
    AddressSpaceChange change;
    if (!mappings.has_room()) return -ENOMEM;
    if (round != 0) close_settled_files(change);
    const long result = map_file(change, call, is_huge);
    if (result != -EMFILE) return result;
    if (round == kMostRounds) return -ENOMEM;
    prepare_to_close_files(change);
  }
}

// A file of its own lets threads that exist already map it, and a forked child go on sharing it. Huge
// pages need one even if they are private.
long map_in_own_file(Call call) {
  constexpr int kHugeSize = MAP_HUGE_MASK << MAP_HUGE_SHIFT;
  const int flags = call.integer(3);
  const bool is_huge = (flags & MAP_HUGETLB) != 0;
  const bool is_private = (flags & MAP_TYPE) == MAP_PRIVATE;
  if ((flags & MAP_TYPE) == MAP_SHARED_VALIDATE || (flags & MAP_GROWSDOWN) != 0) return -EINVAL;
  // Such pages could not be written back from a snapshot.
  if (is_huge && observers.any(&Observer::snapshots_process)) return -ENOMEM;
  if (!is_huge && !may_promise(call[1], flags)) return -ENOMEM;
  call[4] =
      os::sys(SYS_memfd_create, "shared", MFD_CLOEXEC | (is_huge ? MFD_HUGETLB | (flags & kHugeSize) : 0U));
  if (os::failed(call[4])) return call[4] == -ENODEV ? -EINVAL : -ENOMEM;
  struct stat status {};
  os::sys(SYS_fstat, call[4], &status);
  call[1] = static_cast<long>(align_up(call[1], is_huge ? status.st_blksize : kPageSize));
  call[3] = (flags & ~(MAP_ANONYMOUS | MAP_TYPE)) | MAP_SHARED;
  call[5] = 0;
  const bool sized = os::sys(SYS_ftruncate, call[4], call[1]) == 0;
  const long result = sized ? map_file_making_room(call, is_private) : -ENOMEM;
  os::sys(SYS_close, call[4]);
  return result;
}

// What the kernel has against the mapping wherever it lies, or 0.
long error_elsewhere(const Call& call) {
  const long trial =
      os::sys(SYS_mmap, 0, call[1], call[2], call[3] & ~(kPlacement | MAP_POPULATE), call[4], call[5]);
  return os::failed(trial) ? trial : os::sys(SYS_munmap, trial, call[1]);
}

// The kernel may drop such pages at any time, which allows it never to.
long map_droppable(const Call& call) {
  if (const long error = error_elsewhere(call); error != 0) return error;
  Mapping model = anonymous_memory(call.integer(2), MAP_NORESERVE);
  model.advice.hints = Advice::kNoDump;
  model.advice.wipe_on_fork = true;
  AddressSpaceChange change;
  return map_anonymous(change, call[0], call[1], call.integer(3), model);
}

long map_private_anonymous(const Call& call) {
  const int flags = call.integer(3);
  Mapping model = anonymous_memory(call.integer(2), flags);
  model.is_stack = (flags & MAP_STACK) != 0 && call.integer(2) == PROT_NONE && self.is_creating_thread;
  model.advice.lock = lock_for(flags);
  long address = 0;
  {
    AddressSpaceChange change;
    address = map_anonymous(change, call[0], call[1], flags, model);
  }
  if (!os::failed(address) && (flags & (MAP_POPULATE | MAP_NONBLOCK)) == MAP_POPULATE &&
      (call[2] & PROT_WRITE) != 0)
    os::sys(SYS_madvise, address, call[1], MADV_POPULATE_WRITE);
  return address;
}

// A NUMA policy lies with the memfd, and would outlive the mapping.
void forget_policies(ByteRange range) {
  for (const Mapping& entry : mappings.overlapping(range)) {
    const ByteRange part = entry.range & range;
    if (entry.backing == Backing::kMemfd && entry.advice.policy != MPOL_DEFAULT)
      os::sys(SYS_mbind, part.begin, part.size(), MPOL_DEFAULT, nullptr, 0, 0);
  }
}

// Each mapping of /dev/zero is new memory, so no other thread could get the same by mapping it again.
bool maps_zeros(const Call& call) {
  struct stat status {};
  if (os::sys(SYS_fstat, call[4], &status) != 0 || !S_ISCHR(status.st_mode) ||
      status.st_rdev != makedev(1, 5))
    return false;
  const long access = os::sys(SYS_fcntl, call[4], F_GETFL) & (O_ACCMODE | O_PATH);
  return access == O_RDWR || (access == O_RDONLY && (call[3] & MAP_TYPE) == MAP_PRIVATE);
}

}  // namespace

bool is_persistent(ByteRange range) { return zone_in_use && range.overlaps(os::kPersistentZone); }

bool is_valid_range(Address address, size_t size) {
  constexpr Address kLimit = kAddressSpaceSize - kPageSize;
  return address % kPageSize == 0 && size != 0 && size <= kLimit && address <= kLimit - size;
}

bool is_sealed(ByteRange range) {
  return has_seals && std::ranges::any_of(mappings.overlapping(range),
                                          [](const Mapping& entry) { return entry.advice.is_sealed; });
}

bool is_only_reserved(ByteRange range) {
  return reaches_runtime(range) && !overlaps_segments(range) && !is_guarded(range) &&
         !zone_owner->next_used_range(range.begin).overlaps(range);
}

void refuse_in_runtime_zones(ByteRange range, const char* call) {
  if (reaches_runtime(range)) {
    os::fatal(call, " over persistent memory is not supported (at ", os::Hex{range.begin}, ")");
  }
  if (const Guard* guard = guard_of(range))
    os::fatal(call, " over ", guard->zone_name, " is not supported (at ", os::Hex{range.begin}, ")");
}

long map_anonymous(AddressSpaceChange& change, Address address, size_t size, int flags, Mapping model) {
  if (!mappings.has_room()) return -ENOMEM;
  if (const long result = check_limits(model, size, flags); result != 0) return result;
  const bool replaces = (flags & (MAP_FIXED | MAP_FIXED_NOREPLACE)) == MAP_FIXED;
  if (replaces) {
    if (is_sealed(ByteRange::sized(address, size))) return -EPERM;
    forget_policies(ByteRange::sized(address, size).whole_pages());
  } else {
    const long place = take_addresses(address, size, flags);
    if (os::failed(place)) return place;
    address = place;
  }
  model.range = {address, address + align_up(size, kPageSize)};
  model.offset = address;
  model.protected_at = model.advised_at = 0;
  const Advice advice = std::exchange(model.advice, {});
  if (const long result = apply_mapping(model); os::failed(result)) {
    if (!replaces) os::sys(SYS_munmap, address, size);
    return result;
  }
  // A thread that has yet to unmap old memory here sees this memory through it, which is right if all may
  // write it.
  if (model.real_protection() != kReadWrite) change.await_lazy_removals();
  model.advice = advice;
  change.record(model);
  // Only now are the old pages gone, and new ones can be locked.
  give_advice(model);
  return static_cast<long>(address);
}

long unmap(AddressSpaceChange& change, ByteRange range, Removal removal) {
  if (!mappings.has_room()) return -ENOMEM;
  range = range.whole_pages();
  if (is_sealed(range)) return -EPERM;
  forget_policies(range);
  if (const long result = os::sys(SYS_munmap, range.begin, range.size()); os::failed(result)) return result;
  change.record({range}, removal);
  return 0;
}

long on_mmap(Call& call) {
  const int flags = call.integer(3);
  const int type = flags & MAP_TYPE;
  if (call[5] % kPageSize != 0) return -EINVAL;
  if ((flags & MAP_ANONYMOUS) == 0 && os::sys(SYS_fcntl, call[4], F_GETFD) < 0) return -EBADF;
  if (call[1] == 0) return -EINVAL;
  const bool is_placed = (flags & (MAP_FIXED | MAP_FIXED_NOREPLACE)) != 0;
  if (!is_valid_range(is_placed ? align_down(call[0], kPageSize) : 0, call[1])) return -ENOMEM;
  if ((is_placed && call[0] % kPageSize != 0) || type == 0 ||
      (type > MAP_SHARED_VALIDATE && type != kDroppable))
    return -EINVAL;
  if (const ByteRange asked = ByteRange::sized(call[0], call[1]);
      (call[0] != 0 || is_placed) && (reaches_runtime(asked) || is_guarded(asked))) {
    if ((flags & MAP_FIXED_NOREPLACE) != 0) return -EEXIST;
    if (const long error = (flags & MAP_FIXED) != 0 ? error_elsewhere(call) : 0; error != 0) return error;
    if ((flags & MAP_FIXED) != 0 && is_only_reserved(asked)) return -ENOMEM;
    if ((flags & MAP_FIXED) != 0) refuse_in_runtime_zones(asked, "mmap");
    call[0] = 0;
  }
  // The program would jump into its own data, and new stubs would be written there.
  if ((flags & (MAP_FIXED | MAP_FIXED_NOREPLACE)) == MAP_FIXED) {
    if (const std::optional<Address> page = first_stub_page_in(ByteRange::sized(call[0], call[1])))
      os::fatal("mmap over the library's code is not supported (at ", os::Hex{*page}, "): map it earlier");
  }
  if (type == kDroppable) return map_droppable(call);
  if ((flags & MAP_ANONYMOUS) != 0 || maps_zeros(call))
    return type == MAP_PRIVATE && (flags & MAP_HUGETLB) == 0 ? map_private_anonymous(call)
                                                             : map_in_own_file(call);
  const bool is_small_copy =
      type == MAP_PRIVATE && (call[2] & PROT_WRITE) != 0 &&
      (is_placed ? static_cast<size_t>(call[1]) <= kLargestSmallMapping : take_as_small(call[1]));
  if (is_small_copy) move_small_mapping();
  const long address = map_file_making_room(call);
  if (os::failed(address) || !is_small_copy) return address;
  // The loader places a library's data, and writes to it at once.
  const ByteRange range = ByteRange::sized(address, call[1]).whole_pages();
  if (is_placed || !put_off_moving(range)) move_into_memfd(range);
  return address;
}

long on_munmap(Call& call) {
  if (!is_valid_range(call[0], call[1])) return -EINVAL;
  ByteRange range = ByteRange::sized(call[0], call[1]).whole_pages();
  refuse_in_runtime_zones(range, "munmap");
  const Removal removal = is_called_by_c_library(call) ? Removal::kLazy : Removal::kStrict;
  AddressSpaceChange change;
  // To the program, these are holes.
  while (const std::optional<Address> page = first_stub_page_in(range)) {
    if (const long error = *page != range.begin ? unmap(change, {range.begin, *page}, removal) : 0)
      return error;
    range.begin = *page + kPageSize;
  }
  return range.empty() ? 0 : unmap(change, range, removal);
}

void note_program_break() { program_break.begin = program_break.end = os::sys(SYS_brk, 0); }

ByteRange grown_break() { return program_break; }

// The kernel's own break stays where it was, so the heap may not shrink below that.
long on_brk(Call& call) {
  AddressSpaceChange change;
  const auto wanted = static_cast<Address>(call[0]);
  const Address old_top = align_up(program_break.end, kPageSize);
  const Address new_top = align_up(wanted, kPageSize);
  long result = wanted < program_break.begin || new_top < wanted ? -ENOMEM : 0;
  if (result == 0 && new_top > old_top) {
    Mapping model = anonymous_memory(kReadWrite, 0);
    model.advice.lock = future_lock;
    result = map_anonymous(change, old_top, new_top - old_top, MAP_FIXED_NOREPLACE, model);
  } else if (result == 0 && new_top < old_top) {
    result = unmap(change, {new_top, old_top}, Removal::kLazy);
  }
  if (!os::failed(result)) program_break.end = wanted;
  return static_cast<long>(program_break.end);
}

long on_shmat(Call& call) {
  shmid_ds segment{};
  if (const long result = os::sys(SYS_shmctl, call[0], IPC_STAT, &segment); os::failed(result)) return result;
  const Address place = (call[2] & SHM_RND) != 0 ? align_down(call[1], kPageSize) : call[1];
  const ByteRange asked = ByteRange::sized(place, place != 0 ? segment.shm_segsz : 0);
  if (place != 0 && !is_valid_range(place, segment.shm_segsz)) return -EINVAL;
  // Without SHM_REMAP, the kernel replaces nothing.
  if ((call[2] & SHM_REMAP) == 0 && (reaches_runtime(asked) || is_guarded(asked))) return -EINVAL;
  if (is_only_reserved(asked)) return -EINVAL;
  refuse_in_runtime_zones(asked, "shmat");
  AddressSpaceChange change;
  if ((call[2] & SHM_REMAP) != 0 && is_sealed(asked)) return -EPERM;
  const long address = mappings.has_room() ? call_directly(call) : -ENOMEM;
  if (os::failed(address)) return address;
  Mapping mapping{ByteRange::sized(address, segment.shm_segsz).whole_pages(), Backing::kSysV,
                  static_cast<uint8_t>((call[2] & SHM_RDONLY) != 0 ? PROT_READ : kReadWrite)};
  mapping.source = call.integer(0);
  mapping.advice.lock = future_lock;
  give_advice(mapping);
  // A segment that is marked for removal goes with the last process that has it attached.
  change.await_everyone();
  change.record(mapping);
  return address;
}

long on_shmdt(Call& call) {
  AddressSpaceChange change;
  if (const long result = call_directly(call); os::failed(result)) return result;
  // The segment reached as far as this process now has a hole.
  ByteRange range{static_cast<Address>(call[0]), static_cast<Address>(call[0])};
  for (const Mapping& entry : mappings.overlapping({range.begin, UINTPTR_MAX})) {
    if (entry.range.begin > range.end || !entry.is_mapped()) break;
    if (os::sys(SYS_msync, entry.range.begin, kPageSize, MS_ASYNC) != -ENOMEM) break;
    range.end = entry.range.end;
  }
  if (!range.empty()) change.record({range});
  return 0;
}

}  // namespace nv::process

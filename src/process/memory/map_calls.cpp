#include "process/memory/map_calls.h"

#include <fcntl.h>
#include <sys/shm.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>

#include "os/memory.h"
#include "os/text.h"
#include "process/calls/calls.h"
#include "process/guard.h"
#include "process/memory/address_space.h"
#include "process/memory/held_files.h"
#include "process/self.h"

namespace nv::process {
namespace {

constexpr ByteRange kRuntimeZones{os::kPersistentZone.begin, os::kPrivateZone.end};
constexpr int kPlacement = MAP_FIXED | MAP_FIXED_NOREPLACE | MAP_32BIT;
constexpr int kAnonymous = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE;
constexpr int kAnyProtection = kReadWrite | PROT_EXEC;
// A larger writable private file mapping is copied when it is written, which it often never is.
constexpr size_t kLargestEagerCopy = kMiB;

constinit ByteRange program_break;

Mapping memfd_mapping(ByteRange range, int protection) {
  Mapping mapping{range, Backing::kMemfd, static_cast<uint8_t>(protection & kAnyProtection)};
  mapping.offset = range.begin;
  return mapping;
}

long map_file(AddressSpaceChange& change, const Call& call) {
  const long source = hold_file(call.integer(4));
  if (os::failed(source)) return source;
  const bool copy_on_write = (call[3] & MAP_TYPE) == MAP_PRIVATE;
  Mapping mapping{{}, Backing::kFile, static_cast<uint8_t>(call[2] & kAnyProtection), copy_on_write};
  const long address =
      os::sys(SYS_mmap, call[0], call[1], mapping.real_protection(), call[3], call[4], call[5]);
  if (os::failed(address)) {
    release_held_files(false);
    return address;
  }
  mapping.range = ByteRange::sized(address, call[1]).whole_pages();
  mapping.source = static_cast<int>(source);
  mapping.offset = call[5];
  change.await_lazy_removals();
  change.record(mapping);
  return address;
}

long map_file_making_room(const Call& call) {
  for (bool made_room = false;; made_room = true) {
    AddressSpaceChange change;
    if (!mappings.has_room()) return -ENOMEM;
    if (made_room) release_held_files(true);
    const long result = map_file(change, call);
    if (result != -EMFILE) return result;
    if (made_room) return -ENOMEM;
    change.await_everyone();
  }
}

// A file of its own lets threads that exist already map it, and a forked child go on sharing it.
long map_shared_anonymous(Call call) {
  call[4] = os::sys(SYS_memfd_create, "shared", MFD_CLOEXEC);
  if (os::failed(call[4])) return -ENOMEM;
  call[3] &= ~MAP_ANONYMOUS;
  call[5] = 0;
  const bool sized = os::sys(SYS_ftruncate, call[4], align_up(call[1], kPageSize)) == 0;
  const long result = sized ? map_file_making_room(call) : -ENOMEM;
  os::sys(SYS_close, call[4]);
  return result;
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

void refuse_in_runtime_zones(ByteRange range, const char* call) {
  if (range.overlaps(kRuntimeZones) || overlaps_vaults(range)) {
    os::fatal(call, " over persistent memory is not supported (at ", os::Hex{range.begin}, ")");
  }
  if (is_guarded(range))
    os::fatal(call, " over a memory domain is not supported (at ", os::Hex{range.begin}, ")");
}

long map_anonymous(AddressSpaceChange& change, Address address, size_t size, int protection, int flags) {
  if (!mappings.has_room()) return -ENOMEM;
  if ((flags & MAP_FIXED) == 0) {
    // The kernel chooses the place, and refuses the sizes that it would refuse without us.
    const long place = os::sys(SYS_mmap, address, size, protection & PROT_WRITE,
                               MAP_PRIVATE | MAP_ANONYMOUS | (flags & (kPlacement | MAP_NORESERVE)), -1, 0);
    if (os::failed(place)) return place;
    address = place;
  }
  Mapping mapping = memfd_mapping({address, address + align_up(size, kPageSize)}, protection);
  mapping.is_stack = (flags & MAP_STACK) != 0;
  if (const long result = apply_mapping(mapping); os::failed(result)) {
    if ((flags & MAP_FIXED) == 0) os::sys(SYS_munmap, address, size);
    return result;
  }
  // A thread that has yet to unmap old memory here sees this memory through it, which is right if all may
  // write it.
  if (mapping.real_protection() != kReadWrite) change.await_lazy_removals();
  change.record(mapping);
  return static_cast<long>(address);
}

long unmap(AddressSpaceChange& change, ByteRange range, Removal removal) {
  if (!mappings.has_room()) return -ENOMEM;
  if (const long result = os::sys(SYS_munmap, range.begin, range.size()); os::failed(result)) return result;
  range = range.whole_pages();
  const bool had_file = std::ranges::any_of(mappings.overlapping(range), [](const Mapping& each) {
    return each.backing == Backing::kFile || each.from_file;
  });
  change.record({range}, removal);
  if (had_file) release_held_files(false);
  return 0;
}

long on_mmap(Call& call) {
  const int flags = call.integer(3);
  const int type = flags & MAP_TYPE;
  if (call[1] == 0 || type == 0 || type > MAP_SHARED_VALIDATE || call[5] % kPageSize != 0) return -EINVAL;
  if (const ByteRange asked = ByteRange::sized(call[0], call[1]);
      call[0] != 0 && (asked.overlaps(kRuntimeZones) || overlaps_vaults(asked) || is_guarded(asked))) {
    if ((flags & MAP_FIXED_NOREPLACE) != 0) return -EEXIST;
    if ((flags & MAP_FIXED) != 0) refuse_in_runtime_zones(asked, "mmap");
    call[0] = 0;
  }
  if ((flags & MAP_ANONYMOUS) != 0 || maps_zeros(call)) {
    if ((flags & MAP_HUGETLB) != 0) return -ENOMEM;
    if (type != MAP_PRIVATE) return map_shared_anonymous(call);
    const bool is_stack =
        (flags & MAP_STACK) != 0 && call.integer(2) == PROT_NONE && is_called_by_c_library(call);
    AddressSpaceChange change;
    return map_anonymous(change, call[0], call[1], call.integer(2), is_stack ? flags : flags & ~MAP_STACK);
  }
  const long address = map_file_making_room(call);
  if (!os::failed(address) && type == MAP_PRIVATE && (call[2] & PROT_WRITE) != 0 &&
      static_cast<size_t>(call[1]) <= kLargestEagerCopy) {
    move_into_memfd(ByteRange::sized(address, call[1]).whole_pages());
  }
  return address;
}

long on_munmap(Call& call) {
  const ByteRange range = ByteRange::sized(call[0], call[1]);
  refuse_in_runtime_zones(range, "munmap");
  const Removal removal = is_called_by_c_library(call) ? Removal::kLazy : Removal::kStrict;
  AddressSpaceChange change;
  return unmap(change, range, removal);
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
    result = map_anonymous(change, old_top, new_top - old_top, kReadWrite, MAP_FIXED_NOREPLACE);
  } else if (result == 0 && new_top < old_top) {
    result = unmap(change, {new_top, old_top}, Removal::kLazy);
  }
  if (!os::failed(result)) program_break.end = wanted;
  return static_cast<long>(program_break.end);
}

long on_shmat(Call& call) {
  shmid_ds segment{};
  if (const long result = os::sys(SYS_shmctl, call[0], IPC_STAT, &segment); os::failed(result)) return result;
  if (call[1] != 0) refuse_in_runtime_zones(ByteRange::sized(call[1], segment.shm_segsz), "shmat");
  AddressSpaceChange change;
  const long address = mappings.has_room() ? call_directly(call) : -ENOMEM;
  if (os::failed(address)) return address;
  Mapping mapping{ByteRange::sized(address, segment.shm_segsz).whole_pages(), Backing::kSysV,
                  static_cast<uint8_t>((call[2] & SHM_RDONLY) != 0 ? PROT_READ : kReadWrite)};
  mapping.source = call.integer(0);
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

long map_shared(Address address, size_t size) {
  const int flags = kAnonymous | (address != 0 ? MAP_FIXED_NOREPLACE : 0);
  if (!awake) return os::sys(SYS_mmap, address, size, kReadWrite, flags, -1, 0);
  AddressSpaceChange change;
  return map_anonymous(change, address, size, kReadWrite, flags);
}

void discard_shared(ByteRange range) {
  if (awake) {
    memfd->zero(range);
  } else {
    os::sys(SYS_madvise, range.begin, range.size(), MADV_DONTNEED);
  }
}

bool is_private_code(ByteRange range) {
  const AddressSpaceChange change;
  return mappings.covers(range) && std::ranges::all_of(mappings.overlapping(range), [](const Mapping& each) {
           return each.copy_on_write && each.backing != Backing::kMemfd &&
                  each.protection == (PROT_READ | PROT_EXEC);
         });
}

Address map_code_near(Address near, size_t size) {
  AddressSpaceChange change;
  // Below the code is best, since the heap grows above a program's.
  for (const long direction : {-1, 1}) {
    for (size_t distance = kGiB; distance >= kMiB; distance /= 2) {
      const long address = map_anonymous(change, align_down(near + direction * distance, kPageSize), size,
                                         PROT_READ | PROT_EXEC, MAP_FIXED_NOREPLACE);
      if (!os::failed(address)) return address;
    }
  }
  return 0;
}

bool write_code(Address address, const void* bytes, size_t size) {
  return memfd->write_at(bytes, size, address) == 0;
}

}  // namespace nv::process

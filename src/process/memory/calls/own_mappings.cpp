// The memory and the code that the runtime maps for itself.
#include "process/memory/address_space.h"
#include "process/memory/calls/map_calls.h"
#include "process/self.h"

namespace nv::process {
namespace {

Mapping runtimes_memory(uint8_t protection) {
  Mapping mapping{{}, Backing::kMemfd, protection};
  mapping.flags = MAP_NORESERVE;
  mapping.is_runtimes = true;
  return mapping;
}

}  // namespace

long map_shared(Address address, size_t size) {
  const int flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | (address != 0 ? MAP_FIXED_NOREPLACE : 0);
  // Valgrind needs MAP_FIXED to honour the address, and the kernel still replaces nothing.
  if (!awake)
    return os::sys(SYS_mmap, address, size, kReadWrite, flags | (address != 0 ? MAP_FIXED : 0), -1, 0);
  AddressSpaceChange change;
  return map_anonymous(change, address, size, flags, runtimes_memory(kReadWrite));
}

void unmap_shared(ByteRange range) {
  AddressSpaceChange change;
  unmap(change, range, Removal::kLazy);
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

bool map_code_at(Address address, size_t size) {
  AddressSpaceChange change;
  return !os::failed(
      map_anonymous(change, address, size, MAP_FIXED_NOREPLACE, runtimes_memory(PROT_READ | PROT_EXEC)));
}

Address map_code_near(Address near, size_t size) {
  // Below the code is best, since the heap grows above a program's.
  for (const long direction : {-1, 1}) {
    for (size_t distance = kGiB; distance >= kMiB; distance /= 2) {
      const Address address = align_down(near + direction * distance, kPageSize);
      if (map_code_at(address, size)) return address;
    }
  }
  return 0;
}

bool write_code(Address address, const void* bytes, size_t size) {
  return memfd->write_at(bytes, size, address) == 0;
}

}  // namespace nv::process

#include "process/memory/files/file_handles.h"

#include "os/memory.h"
#include "process/memory/files/held_files.h"

namespace nv::process {
namespace {

constexpr int kMoveTo = MREMAP_MAYMOVE | MREMAP_FIXED;

// What the process has written to a private page goes to the duplicate.
long duplicate_page(Address page, Address to) {
  return os::sys(SYS_mremap, page, kPageSize, kPageSize, kMoveTo | MREMAP_DONTUNMAP, to);
}

// Leaves the wanted part somewhere in the private zone.
long grow_from_handle(int number, size_t offset, size_t size) {
  const size_t total = offset + size;
  const long room = os::reserve_private(kPageSize + total);
  if (os::failed(room)) return room;
  const Address start = room + kPageSize;
  long result = duplicate_page(handle_of(number), room);
  if (!os::failed(result)) result = os::sys(SYS_mremap, room, kPageSize, total, kMoveTo, start);
  os::unmap_private(at(room), kPageSize + (os::failed(result) ? total : offset));
  return os::failed(result) ? result : static_cast<long>(start + offset);
}

}  // namespace

long make_handle(Address page, Address handle) {
  // Duplicating a locked page would unlock all of its mapping.
  os::sys(SYS_munlock, page, kPageSize);
  if (const long result = duplicate_page(page, handle); os::failed(result)) return result;
  if (const long result = duplicate_page(handle, page); os::failed(result)) return result;
  os::sys(SYS_mprotect, handle, kPageSize, PROT_NONE);
  return static_cast<long>(handle);
}

long map_from_handle(const Mapping& mapping) {
  const size_t size = mapping.range.size();
  const long part = grow_from_handle(mapping.source, mapping.offset, size);
  if (os::failed(part)) return part;
  long result = os::sys(SYS_mprotect, part, size, mapping.real_protection());
  if (!os::failed(result)) result = os::sys(SYS_mremap, part, size, size, kMoveTo, mapping.range.begin);
  if (os::failed(result)) os::unmap_private(at(part), size);
  return result;
}

long map_original(const Mapping& moved) {
  if (moved.source == 0) return -EINVAL;
  const size_t size = moved.range.size();
  const os::File& file = held_file(moved.source);
  const long place =
      file.is_open() ? os::reserve_private(size) : grow_from_handle(moved.source, moved.offset, size);
  if (os::failed(place)) return place;
  const long result = file.is_open() ? file.map(place, size, PROT_READ, MAP_PRIVATE | MAP_FIXED, moved.offset)
                                     : os::sys(SYS_mprotect, place, size, PROT_READ);
  if (!os::failed(result)) return place;
  os::unmap_private(at(place), size);
  return result;
}

}  // namespace nv::process

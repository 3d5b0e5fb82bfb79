#include "process/memory/rings/rings.h"

#include <linux/magic.h>
#include <sys/stat.h>
#include <sys/statfs.h>

#include "os/files/paths.h"
#include "os/memory.h"
#include "process/memory/change.h"

namespace nv::process {
namespace {

constexpr int kFiller = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE;

// The unmapped addresses from `chosen` towards `wanted`, as far as the table knows.
ByteRange gap_towards(ByteRange chosen, ByteRange wanted) {
  if (chosen.begin < wanted.begin) {
    const Mapping next = mappings.first_in({chosen.end, wanted.begin});
    return {chosen.begin, next.range.empty() ? wanted.begin : next.range.begin};
  }
  const Entries between = mappings.overlapping({wanted.end, chosen.begin});
  for (auto entry = between.end(); entry != between.begin();) {
    if ((--entry)->is_mapped() && entry->range.end <= chosen.begin) return {entry->range.end, chosen.end};
  }
  return {wanted.end, chosen.end};
}

// Fills all of the gap, or else the part that the kernel has just shown to be free.
ByteRange fill_gap(ByteRange chosen, ByteRange wanted) {
  const ByteRange beside =
      chosen.begin < wanted.begin ? ByteRange{0, wanted.begin} : ByteRange{wanted.end, UINTPTR_MAX};
  for (const ByteRange range : {gap_towards(chosen, wanted), chosen & beside}) {
    if (!os::failed(
            os::sys(SYS_mmap, range.begin, range.size(), PROT_NONE, kFiller | MAP_FIXED_NOREPLACE, -1, 0)))
      return range;
  }
  return {};
}

}  // namespace

bool is_ring_descriptor(int descriptor) {
  struct stat status {};
  if (os::sys(SYS_fstat, descriptor, &status) != 0 || status.st_size != 0) return false;
  // Asking /proc for the name costs far more.
  struct statfs file_system {};
  return os::sys(SYS_fstatfs, descriptor, &file_system) == 0 && file_system.f_type == ANON_INODE_FS_MAGIC &&
         os::path_of(descriptor).view() == "anon_inode:[io_uring]";
}

long map_ring_in_place(const Mapping& mapping, const os::File& ring) {
  const ByteRange wanted = mapping.range;
  const int protection = mapping.real_protection();
  long result = ring.map(wanted.begin, wanted.size(), protection, MAP_SHARED | MAP_FIXED, mapping.offset);
  if (result != -EINVAL) return result;
  os::sys(SYS_munmap, wanted.begin, wanted.size());
  os::ScopedArray<ByteRange> fillers;
  for (;;) {
    result = ring.map(0, wanted.size(), protection, MAP_SHARED, mapping.offset);
    if (os::failed(result) || static_cast<Address>(result) == wanted.begin) break;
    os::sys(SYS_munmap, result, wanted.size());
    fillers.push_back(fill_gap(ByteRange::sized(result, wanted.size()), wanted));
    result = -ENOMEM;
    if (fillers.back().empty()) break;
  }
  for (const ByteRange& filler : fillers) os::sys(SYS_munmap, filler.begin, filler.size());
  return result;
}

}  // namespace nv::process

#include "commit/program_memory.h"

#include <sys/stat.h>

#include "commit/working_copy.h"

namespace nv::commit {

// A private view drops its copies with MADV_DONTNEED, which the kernel refuses where it is locked.
ByteRange place_for_advice(ByteRange range) {
  if (policy != Policy::kPrivate) return range;
  return ByteRange::sized(mapped_parts + kPagesOffset + offset_of(range.begin), range.size());
}

ByteRange next_used_range(Address from) {
  for (size_t area = 0; area < store::kAddressedAreas; ++area) {
    if (const ByteRange used = used_part(area); !used.empty() && used.end > from) return used;
  }
  return {};
}

size_t touched_bytes() {
  struct stat status {};
  return policy != Policy::kNone && working_file->call(SYS_fstat, &status) == 0 ? status.st_blocks * S_BLKSIZE : 0;
}

}  // namespace nv::commit

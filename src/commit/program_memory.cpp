#include "commit/program_memory.h"

#include <sys/stat.h>

#include "commit/working_copy.h"

namespace nv::commit {

// A private view drops its copies with MADV_DONTNEED, which the kernel refuses where it is locked.
ByteRange place_for_advice(ByteRange range) {
  if (!page_policy->has_private_views) return range;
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
  return has_store() && working_file->call(SYS_fstat, &status) == 0 ? status.st_blocks * S_BLKSIZE : 0;
}

process::Needs needs_of_store() {
  constexpr size_t kDescriptorsOfSide = 12;
  // The view, the working copy, the proxy index and the log, and a small part for what is kept of each page.
  const size_t addresses = 3 * space.size() + log_mapping().size() + space.size() / 64;
  return {addresses, kDescriptorsOfSide * (options.settings->replica.empty() ? 1 : 2), 1};
}

bool is_heap_cramped() { return has_limited_addresses(); }

void do_without_store() {
  options.policy = &kNoPolicy;
  space = ByteRange::sized(store::kBase, store::kSpaceSize);
}

}  // namespace nv::commit

#include "commit/earlier_contents.h"

#include <sys/mman.h>

#include "commit/working_copy.h"
#include "os/touched_pages.h"
#include "snapshot/changed_pages.h"

namespace nv::commit {
namespace {

// Each part is freed once it has been copied, so that the heap is never in memory twice.
constexpr size_t kPagesAtOnce = 4 * kMiB / kPageSize;

// Before Linux 6.17, mremap moves one mapping at a time, and the program may have split them.
void move_mappings(ByteRange range, Address to) {
  if (!os::failed(
          os::sys(SYS_mremap, range.begin, range.size(), range.size(), MREMAP_MAYMOVE | MREMAP_FIXED, to))) {
    os::sys(SYS_mprotect, to, range.size(), PROT_READ);
    return;
  }
  if (range.size() == kPageSize)
    os::fatal("the program has unmapped part of its heap, which is not supported");
  const size_t half = align_up(range.size() / 2, kPageSize);
  move_mappings({range.begin, range.begin + half}, to);
  move_mappings({range.begin + half, range.end}, to + half);
}

}  // namespace

ByteRange move_aside(ByteRange range) {
  const Address to = address_of(os::map_private(range.size()));
  move_mappings(range, to);
  return ByteRange::sized(to, range.size());
}

EarlierContents::EarlierContents() {
  for (size_t area = 0; area < store::kAddressedAreas; ++area) {
    const ByteRange used = ranges_[area] = used_part(area);
    if (!used.empty()) copies_[area] = move_aside(used).begin;
  }
}

EarlierContents::~EarlierContents() {
  for (size_t area = 0; area < store::kAddressedAreas; ++area) {
    if (copies_[area] != 0) os::unmap_private(at(copies_[area]), ranges_[area].size());
  }
}

void EarlierContents::adopt() const {
  os::TouchedPages touched;
  for (size_t area = 0; area < store::kAddressedAreas; ++area) {
    const std::span pages(at<const Page>(copies_[area]), ranges_[area].size() / kPageSize);
    const auto holds_data = [&](size_t i) {
      return touched.contains(address_of(&pages[i])) && !os::is_zero(&pages[i], kPageSize);
    };
    const PageIndex base = store::page_of(ranges_[area].begin);
    for (size_t start = 0; start < pages.size(); start += kPagesAtOnce) {
      const std::span part = pages.subspan(start, std::min(kPagesAtOnce, pages.size() - start));
      snapshot::for_each_run(
          part.size(), [&](size_t i) { return holds_data(start + i); },
          [&](size_t first, size_t count) {
            page_policy->adopt(base + start + first, part.subspan(first, count));
            return true;
          });
      os::sys(SYS_madvise, part.data(), part.size_bytes(), MADV_DONTNEED);
    }
  }
  pass_dependence(kNoKey);
}

}  // namespace nv::commit

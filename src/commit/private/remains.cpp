#include "commit/private/remains.h"

#include "commit/private/open_pages.h"
#include "commit/private/private_pages.h"
#include "commit/regions/regions.h"
#include "commit/segments/extents.h"
#include "commit/segments/restrictions.h"
#include "commit/segments/segment_access.h"
#include "commit/validator.h"
#include "commit/working_copy.h"

namespace nv::commit {
namespace {

void clear_bytes(ByteRange range) {
  const ByteRange pages{align_up(range.begin, kPageSize), align_down(range.end, kPageSize)};
  if (pages.begin >= pages.end) return void(std::memset(at(range.begin), 0, range.size()));
  std::memset(at(range.begin), 0, pages.begin - range.begin);
  os::clear_pages(pages);
  std::memset(at(pages.end), 0, range.end - pages.end);
}

}  // namespace

bool zero_changes(ByteRange range) {
  if (policy != Policy::kPrivate || validator == nullptr || open_pages.all().empty()) return false;
  if (!is_in_segment_zone(range.begin)) return open_pages.zero_changes(range);
  const Reached reached = reach_block(range);
  bool differs = false;
  for_each_extent(reached.mapping->segment, reached.offsets(), [&](ExtentIndex extent, ByteRange part) {
    differs |= open_pages.zero_changes(in_area(extent, part));
  });
  return differs;
}

void publish_zeroed() { release(kNoKey, in_region() ? Then::kStaysOpen : Then::kEndsIfSeen); }

// Opening a page gives it data in the working copy, so the holes hide no unpublished write.
void clear_in_heap(ByteRange range) {
  if (policy == Policy::kNone || range.size() <= kMiB || is_sealed()) return clear_bytes(range);
  load_range(range);
  for_each_working_data(ByteRange::sized(offset_of(range.begin), range.size()), [](ByteRange data) {
    clear_bytes(ByteRange::sized(store::kBase + data.begin, data.size()));
  });
}

}  // namespace nv::commit

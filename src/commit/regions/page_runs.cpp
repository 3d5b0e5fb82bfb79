#include "commit/regions/page_runs.h"

#include "commit/working_copy.h"

namespace nv::commit {
namespace {

constexpr PageIndex kLongestStreamRun = 128;
// A region that writes a few pages closes the rest of its run, and the next one goes on from there.
constexpr PageIndex kLongestStep = 8;

bool goes_on_inside(PageRun run, PageIndex page) {
  return run.first < page && page < std::min(run.end, run.first + kLongestStep);
}

auto leading_to(PageIndex page) {
  return
      [page](PageRun run) { return run.end == page || run.first == page + 1 || goes_on_inside(run, page); };
}

}  // namespace

ByteRange PageRun::in_view() const { return ByteRange::sized(view_of(first), (end - first) * kPageSize); }

void OpenSet::set(PageIndex page, bool open) {
  if (contains(page) == open) return;
  bits_.resize(std::max<size_t>(bits_.size(), page / 64 + 1));
  const int neighbours = (follows_in_view(page) && contains(page - 1) ? 1 : 0) +
                         (follows_in_view(page + 1) && contains(page + 1) ? 1 : 0);
  runs_ += open ? 1 - neighbours : neighbours - 1;
  bits_[page / 64] ^= uint64_t{1} << (page % 64);
}

bool Streams::lead_to(PageIndex page) const { return std::ranges::any_of(runs_, leading_to(page)); }

PageRun Streams::run_for_fault(PageIndex page) {
  PageRun* stream = std::ranges::find_if(runs_, leading_to(page));
  if (stream == runs_.end()) return runs_[oldest_++ % runs_.size()] = {page, page + 1};
  if (goes_on_inside(*stream, page)) stream->end = page;
  const size_t size =
      std::clamp<PageIndex>(2 * (stream->end - stream->first), 1, kLongestStreamRun) * kPageSize;
  const Address address = store::address_of_page(page);
  const Address begin = stream->end == page ? address : address + kPageSize - size;
  const ByteRange bounds = store::is_in_extent(page) ? store::range_of_extent(store::extent_of(page))
                                                     : used_part(store::area_of(address));
  const ByteRange run = ByteRange::sized(begin, size) & bounds;
  make_readable(run);
  return *stream = {std::min(page, store::page_of(run.begin)), std::max(page + 1, store::page_of(run.end))};
}

}  // namespace nv::commit

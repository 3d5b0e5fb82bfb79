#include "store/page_runs.h"

namespace nv::store {

void PageRuns::add(PageIndex first, size_t count) {
  for (const PageIndex end = first + count; first < end; first = runs_.back().end)
    runs_.push_back({first, std::min(end, page_of(kAreas[area_of(address_of_page(first))].range.end))});
}

void PageRuns::add_between(const AreaSizes& some, const AreaSizes& others) {
  for (size_t area = 0; area < kAreaCount; ++area) {
    const auto [least, most] = std::minmax(some[area], others[area]);
    add(page_of(kAreas[area].range.begin + least), (most - least) / kPageSize);
  }
}

std::span<const PageRun> PageRuns::sorted() {
  std::ranges::sort(runs_, {}, &PageRun::first);
  size_t count = 0;
  for (const PageRun run : runs_) {
    PageRun* last = count == 0 ? nullptr : &runs_[count - 1];
    if (last != nullptr && run.first <= last->end &&
        area_of(run.range().begin) == area_of(last->range().begin)) {
      last->end = std::max(last->end, run.end);
    } else {
      runs_[count++] = run;
    }
  }
  runs_.resize(count);
  return {runs_.begin(), count};
}

}  // namespace nv::store

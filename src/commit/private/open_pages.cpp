#include "commit/private/open_pages.h"

#include <sys/mman.h>

#include "commit/private/private_pages.h"
#include "commit/segments/extents.h"
#include "commit/segments/restrictions.h"
#include "commit/working_copy.h"

namespace nv::commit {

NV_THREAD_STATE(OpenPages, open_pages, /*fork=*/os::kReset, /*resume=*/os::kKept);

namespace {

using store::address_of_page;
using store::page_of;

constexpr size_t kMostSpareTwins = 16 * kKiB;
constexpr size_t kLeastRoomForHugePages = 4 * kMiB;

// A write that changes nothing makes the kernel copy the page.
void force_copy(Page& page) { arch::touch_for_writing(page[0]); }

}  // namespace

void OpenPages::cover(PageIndex end) {
  const bool is_extent = store::is_in_extent(end - 1);
  os::Array<uint32_t>& notes = is_extent ? extent_notes_ : notes_;
  notes.resize(std::max<size_t>(notes.size(), is_extent ? end - store::kFirstExtentPage : end));
}

Page& OpenPages::own_twin(OpenPage& open) {
  if (open.twin != 0) return twins_[open.twin];
  if (free_twins_.empty()) {
    open.twin = static_cast<uint32_t>(twins_.size());
    const size_t room = twins_.capacity_in_bytes();
    twins_.resize(twins_.size() + 1);
    if (twins_.capacity_in_bytes() != room && room >= kLeastRoomForHugePages)
      os::sys(SYS_madvise, twins_.begin(), twins_.capacity_in_bytes(), MADV_HUGEPAGE);
  } else {
    open.twin = free_twins_.pop_back();
    twins_[open.twin].fill(0);
  }
  return twins_[note(open.page) = open.twin];
}

template <class Visit>
void OpenPages::for_each_open_part(ByteRange range, Visit visit) const {
  const auto visit_page = [&](PageIndex page) {
    const ByteRange part = range & ByteRange::sized(address_of_page(page), kPageSize);
    if (part.empty() || !is_open(page) || note(page) == kExempt) return;
    const size_t first = part.begin % kPageSize / sizeof(uint64_t);
    visit(std::span(&view_page(page)[first], part.size() / sizeof(uint64_t)), &twins_[note(page)][first]);
  };
  if (range.size() / kPageSize > pages_.size())
    return void(std::ranges::for_each(pages_, visit_page, &OpenPage::page));
  for (PageIndex page = page_of(range.begin); address_of_page(page) < range.end; ++page) visit_page(page);
}

void OpenPages::revert(ByteRange range) const {
  for_each_open_part(range, [](std::span<uint64_t> words, const uint64_t* twins) {
    std::memcpy(words.data(), twins, words.size_bytes());
  });
}

bool OpenPages::zero_changes(ByteRange range) const {
  uint64_t difference = 0;
  for_each_open_part(range, [&](std::span<uint64_t> words, const uint64_t* twins) {
    for (size_t i = 0; i < words.size(); ++i) {
      words[i] = words[i] == twins[i] ? words[i] : 0;
      difference |= words[i] ^ twins[i];
    }
  });
  return difference != 0;
}

// The order matters. The version is read before the copy, so a merge that the copy misses shows as a newer
// version. The twin is taken from the copy, so a merge that it half caught does not look like this thread's
// write.
void OpenPages::open_run(PageIndex first, PageIndex end) {
  const uint64_t start = os::cycles();
  if (twins_.empty()) twins_.resize(1);
  cover(end);
  const size_t known = pages_.size();
  for (PageIndex page = first; page < end; ++page) {
    const bool closed_too_soon =
        note(page) != 0 && static_cast<uint16_t>(stamp() - note(page)) < kPatience / kStampUnit;
    pages_.push_back({page, version_of(page).load(std::memory_order_acquire), 0, 0, false, closed_too_soon});
    note(page) = 0;
    open_.set(page, true);
  }
  const ByteRange range = PageRun{first, end}.in_view();
  protect(range, PROT_READ | PROT_WRITE);
  // One call instead of a fault for each page, from Linux 5.14.
  if (end - first > 1) os::sys(SYS_madvise, range.begin, range.size(), MADV_POPULATE_WRITE);
  for (OpenPage& open : all().subspan(known)) {
    Page& page = view_page(open.page);
    force_copy(page);
    if (!os::is_zero(&page, kPageSize)) own_twin(open) = page;
  }
  const uint64_t each = (os::cycles() - start) / (end - first);
  cycles_per_open_ =
      cycles_per_open_ == 0 ? each : (7 * cycles_per_open_ + std::min(each, 4 * cycles_per_open_)) / 8;
  self.interest |= process::kReleases | process::kAcquires;
}

void OpenPages::open(PageIndex first, PageIndex end) {
  for (PageIndex next = first; first < end; first = next + 1) {
    for (next = first; next < end && !is_open(next) && may_write(view_of(next));) ++next;
    if (next != first) open_run(first, next);
  }
}

void OpenPages::open_for_fault(PageIndex page) {
  const PageRun run = streams_.run_for_fault(page);
  open(run.first, run.end);
}

bool OpenPages::open_without_splitting(PageIndex page) {
  constexpr PageIndex kFarthest = 64;
  for (PageIndex distance = 1; distance <= kFarthest; ++distance) {
    const bool below = page >= distance && is_open(page - distance);
    if (!below && !is_open(page + distance)) continue;
    const PageIndex first = below ? page - distance + 1 : page;
    make_readable({address_of_page(first), address_of_page(first + distance)});
    open(first, first + distance);
    return true;
  }
  return false;
}

void OpenPages::exempt(ByteRange range) {
  cover(page_of(range.end));
  for (PageIndex page = page_of(range.begin); page < page_of(range.end); ++page) {
    open_.set(page, true);
    note(page) = kExempt;
  }
}

// Closing and the fault that follows cost about as much again as opening.
uint32_t OpenPages::idleness_for(uint64_t cycles) const {
  const uint64_t idleness = kPatience * cycles / (2 * cycles_per_open_ * pages_.size() + 1);
  return static_cast<uint32_t>(std::clamp<uint64_t>(idleness, 2, kPatience / 8));
}

void OpenPages::close(std::span<OpenPage> closing) {
  std::ranges::sort(closing, {}, &OpenPage::page);
  size_t kept = 0;
  for (size_t first = 0, end = 0; first < closing.size(); first = end) {
    for (++end; end < closing.size() && closing[end].page == closing[end - 1].page + 1 &&
                follows_in_view(closing[end].page);)
      ++end;
    const PageIndex low = closing[first].page;
    const PageIndex high = closing[end - 1].page + 1;
    const bool stays = is_fragmented() && closing.size() != pages_.size() && !store::is_in_extent(low) &&
                       low != 0 && is_open(low - 1) && is_open(high);
    for (OpenPage open : closing.subspan(first, end - first)) {
      open.idleness = 0;
      if (stays) closing[kept++] = open;
      if (!stays && open.twin != 0) free_twins_.push_back(open.twin);
      if (!stays) note(open.page) = stamp();
      open_.set(open.page, stays);
    }
    if (stays) continue;
    drop_private_copies(PageRun{low, high}.in_view());
  }
  pages_.resize(pages_.size() - closing.size() + kept);
  self.writable = {};
  if (free_twins_.size() < kMostSpareTwins || free_twins_.size() < 3 * pages_.size()) return;
  // Most of the pool is unused, so the twins move to a smaller one.
  os::Array<Page> old = std::exchange(twins_, {});
  twins_.resize(1);
  free_twins_.clear();
  for (OpenPage& open : all()) {
    if (const uint32_t twin = std::exchange(open.twin, 0); twin != 0) own_twin(open) = old[twin];
  }
  old.release();
}

void OpenPages::close_idle() {
  // Pages that will soon be due go too, so that a run closes with one pair of calls.
  const auto stays = [](const OpenPage& open) { return open.idleness < kPatience * 3 / 4; };
  close({std::partition(pages_.begin(), pages_.end(), stays), pages_.end()});
}

void OpenPages::close_all() { close(all()); }

void OpenPages::close_in(SegmentId segment) {
  const auto stays = [&](const OpenPage& open) {
    return !store::is_in_extent(open.page) || extent_holding(open.page).segment != segment;
  };
  close({std::partition(pages_.begin(), pages_.end(), stays), pages_.end()});
}

void OpenPages::release_twins() {
  if (twins_.empty()) return;
  twins_.release();
  twins_.resize(1);
  free_twins_.clear();
}

}  // namespace nv::commit

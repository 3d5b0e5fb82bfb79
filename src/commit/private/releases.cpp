// Releasing and acquiring with private pages: comparing the open pages with their twins.
#include <sys/stat.h>

#include "commit/private/private_pages.h"
#include "commit/private/publisher.h"
#include "commit/regions/regions.h"
#include "commit/regions/undo_log.h"
#include "commit/segments/extents.h"
#include "commit/segments/restrictions.h"
#include "commit/segments/segment_access.h"
#include "commit/working_copy.h"

namespace nv::commit {

constinit const PrivatePolicy kPrivatePolicy;
NV_SHARED_STATE(PrivatePages, private_pages, /*fork=*/&PrivatePages::stop_merging, /*resume=*/os::kKept);
NV_THREAD_STATE(PrivateView, private_view, /*fork=*/os::kReset, /*resume=*/os::kKept);

namespace {

// With no more pages open than this, comparing is too cheap to be worth timing, avoiding, or closing soon.
constexpr size_t kFewPages = 16;
constexpr uint32_t kHaste = 8;
constexpr int kFewLines = 8;

void update_interest() {
  const bool any_open = !open_pages.all().empty();
  const bool releases = any_open || publisher.has_changes() || region_log.is_entangled() ||
                        region_log.wants_settled || has_work_at_region_end();
  self.interest = (releases ? process::kReleases : 0) | (any_open ? process::kAcquires : 0);
}

// The CPU's own prefetching starts afresh on each page.
void prefetch(const OpenPage& open) {
  for (size_t word = 0; word < 8 * store::kWordsPerLine; word += store::kWordsPerLine) {
    __builtin_prefetch(&view_page(open.page)[word]);
    __builtin_prefetch(&open_pages.twin(open)[word]);
  }
}

// Returns whether some page is due to close.
bool collect_changes(Validator* checks = validator) {
  private_view.is_comparing = true;
  const std::span<OpenPage> pages = open_pages.all();
  const bool few = pages.size() <= kFewPages;
  const uint32_t step = few ? 1 : private_view.idleness_step;
  const uint64_t start = few ? 0 : os::cycles();
  size_t changed = 0;
  bool due = false;
  store::ByteMasks masks;
  open_pages.advance_clock(step);
  for (OpenPage& open : pages) {
    if (!few && &open != &pages.back()) prefetch((&open)[1]);
    const Page& page = view_page(open.page);
    const uint64_t lines = private_pages.diff(page, open_pages.twin(open), masks);
    // Most pages that are written once, as buffers are, are not written again for a long time.
    const bool is_spent = !few && open.was_written && !open.is_revisited;
    open.is_revisited |= lines != 0 && open.was_written && open.idleness > 1;
    open.was_written |= lines != 0;
    open.idleness =
        lines == 0 ? std::min(open.idleness + (is_spent ? kHaste : 1) * step, OpenPages::kPatience) : 0;
    due |= open.idleness >= OpenPages::kPatience;
    if (lines == 0) continue;
    if (checks != nullptr)
      checks->inspect(placement_of_page(open.page), page, open_pages.twin(open), lines, masks);
    // A small change may be a pointer to a large one; see refresh().
    const bool is_small = !few && std::popcount(lines) <= kFewLines;
    is_small ? publisher.put_off(page, lines, masks, open)
             : publisher.add(open.page, page, lines, masks, &open);
    ++changed;
  }
  private_view.is_comparing = false;
  if (checks != nullptr) checks->finish();
  publisher.add_late();
  // Only a round that was mostly comparing tells what comparing costs.
  if (!few && changed <= pages.size() / 16)
    private_view.idleness_step = open_pages.idleness_for(os::cycles() - start);
  return due;
}

// Brings in the bytes that others changed, except where this thread has changed them too.
void refresh_page(OpenPage& open) {
  const Page& working = working_page(open.page);
  store::ByteMasks masks;
  const uint64_t lines = private_pages.diff(working, open_pages.twin(open), masks);
  if (lines == 0) return;
  Page& page = view_page(open.page);
  Page& twin = open_pages.own_twin(open);
  store::for_each_bit(lines, [&](size_t line) {
    store::for_each_word(masks[line], [&](size_t word, uint64_t /*mask*/) {
      word += line * store::kWordsPerLine;
      const uint64_t theirs = *static_cast<const volatile uint64_t*>(&working[word]);
      const uint64_t ours = store::nonzero_bytes(page[word] ^ twin[word]);
      page[word] = (page[word] & ours) | (theirs & ~ours);
      twin[word] = (twin[word] & ours) | (theirs & ~ours);
    });
  });
  open.idleness = std::min<uint32_t>(open.idleness + 1, OpenPages::kPatience);
}

// It goes round the view unless the page is open. Its segment may be hidden by now, and a fault could publish
// half of the undoing to the validator.
void write_back(const store::Change& change) {
  if (open_pages.is_open(change.page)) return store::apply_write(change, view_page(change.page));
  Page values{};
  store::ByteMasks masks{};
  store::apply_write(change, values);
  store::mark_written(change, masks);
  publisher.add(change.page, values, change.lines, masks, nullptr);
}

// Asking costs about as much as comparing a few pages.
bool is_costly_and_wakes_nobody(const process::Call& call) {
  struct stat status {};
  const bool writes = call.number == SYS_write || call.number == SYS_writev || call.number == SYS_pwrite64;
  return writes && open_pages.all().size() > kFewPages && os::sys(SYS_fstat, call[0], &status) == 0 &&
         S_ISREG(status.st_mode);
}

}  // namespace

void PrivatePolicy::start() const { private_pages.diff = arch::differ_for(chosen_simd()); }

void PrivatePolicy::thread_started(bool reused) const {
  if (!reused) {
    open_pages = {};
    publisher = {};
    private_view.merges_seen = 0;
  }
  earlier_writes.forget();
  if (validator != nullptr) validator->forget();
  ReleasePolicy::thread_started(reused);
  if (has_view) refresh();
  update_interest();
}

void PrivatePolicy::release(Key key, Then then) const {
  const Timed timed;
  ensure_view();
  if (then == Then::kEnds) write_observers.notify(&WriteObserver::ending_release);
  const bool due = collect_changes();
  publisher.flush(key, then);
  if (then == Then::kEnds) earlier_writes.forget();
  if (due) open_pages.close_idle();
  write_observers.notify(&WriteObserver::released);
  if (then == Then::kEnds && !publisher.has_changes()) tell_if_settled();
  update_interest();
  cover_tracks();
}

void PrivatePolicy::pass_dependence(Key key) const { publisher.flush(key, Then::kStaysOpen); }

// A program with names can tell when its writes commit, so for that one every such call counts.
void PrivatePolicy::release_for_call(const process::Call& call) const {
  if (options.has_names || !is_costly_and_wakes_nobody(call)) ReleasePolicy::release_for_call(call);
}

void PrivatePolicy::spill() const {
  collect_changes();
  publisher.flush(kNoKey, Then::kStaysOpen);
  open_pages.close_all();
  update_interest();
}

void PrivatePolicy::give_up_unpublished() const {
  for (const OpenPage& open : open_pages.all()) view_page(open.page) = open_pages.twin(open);
}

void PrivatePolicy::undo(std::span<const store::Change*> old_bytes) const {
  for (const store::Change* change : old_bytes) write_back(*change);
  collect_changes(nullptr);
  publisher.flush(kNoKey, Then::kStaysOpen);
  if (validator != nullptr) validator->forget();
  update_interest();
  cover_tracks();
}

void PrivatePolicy::close_segment(SegmentId segment, bool may_end) const {
  const Timed timed;
  collect_changes();
  publisher.flush(kNoKey, may_end && !in_region() ? Then::kEndsIfSeen : Then::kStaysOpen);
  open_pages.close_in(segment);
  update_interest();
  cover_tracks();
}

// A program may store data and then a pointer to it, and read both under another lock, as GNU sort does. That
// breaks the contract, but costs little to tolerate: small changes are merged last and in one record, and a
// thread that may have seen part of a record waits for the rest, and looks again.
void PrivatePolicy::refresh() const {
  write_observers.notify(&WriteObserver::refreshing);
  constexpr int kMostLooks = 4;
  for (int look = 0; look < kMostLooks; ++look) {
    if (private_pages.is_half_merged.load(std::memory_order_acquire)) const os::Locked wait(redo_log());
    const uint64_t latest = private_pages.merges.load(std::memory_order_acquire);
    if (std::exchange(private_view.merges_seen, latest) == latest) return;
    const Timed timed;
    for (OpenPage& open : open_pages.all()) {
      const uint32_t version = version_of(open.page).load(std::memory_order_acquire);
      if (std::exchange(open.version, version) != version) refresh_page(open);
    }
    cover_tracks();
  }
}

// Other threads may have such pages open.
void PrivatePolicy::written_outside(SegmentId segment) const {
  map_extent_parts();
  const os::Locked locked(redo_log());
  for_each_extent(segment, {0, store::kLargestSegment}, [](ExtentIndex extent, ByteRange /*part*/) {
    for (PageIndex page = 0; page < store::kExtentPages; ++page)
      ++version_of(store::first_page_of(extent) + page);
  });
  ++private_pages.merges;
}

void PrivatePolicy::expect_outside_writes(bool (*is_such)(PageIndex)) const {
  for (OpenPage& open : open_pages.all()) {
    if (!is_such(open.page)) continue;
    --open.version;
    --private_view.merges_seen;
  }
}

}  // namespace nv::commit

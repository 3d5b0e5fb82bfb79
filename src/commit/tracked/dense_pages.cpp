#include "commit/tracked/dense_pages.h"

#include <sys/mman.h>

#include "commit/disk_space.h"
#include "commit/regions/undo_log.h"
#include "commit/segments/restrictions.h"
#include "commit/segments/segment_access.h"
#include "commit/tracked/dense_changes.h"
#include "commit/tracked/loose_writes.h"
#include "commit/tracked/ordering.h"
#include "commit/tracked/records.h"
#include "commit/working_copy.h"
#include "os/runs.h"

namespace nv::commit {

NV_THREAD_STATE(DensePages, dense_pages, /*fork=*/os::kReset, /*resume=*/os::kKept);
NV_SHARED_STATE(arch::Differ, page_differ, /*fork=*/os::kKept, /*resume=*/os::kKept);

namespace {

// Their twins take as much again.
constexpr size_t kMostDensePages = kGiB / kPageSize;
// Opening a page again costs as much as comparing it some thirty times, or in a run a few times.
constexpr size_t kFewDensePages = 16;
constexpr uint32_t kLongPatience = 32;
constexpr uint32_t kShortPatience = 4;
constexpr size_t kFewestHotLines = 16;
// Other threads get the log between two of these.
constexpr size_t kBatchSize = 24;
// Sharing a page costs a thread that has a savepoint its roll-back, and any other only some needless
// dependence.
constexpr Duration kPatienceForSavepoint = 2s;
constexpr Duration kPatienceForPage = 5ms;

struct Difference {
  DensePage* open;
  uint64_t lines;
  bool closes;
  store::ByteMasks masks;
};

NV_THREAD_STATE(const DensePage*, inspected_page, /*fork=*/os::kKept, /*resume=*/os::kKept);

// The ledgers come first, since a thread marks the twin before it empties its own.
bool is_inspected_page_own() {
  bool is_own = true;
  for_each_foreign_line([&](process::ThreadIndex /*thread*/, const NotedBytes& bytes) {
    is_own &= bytes.page() != inspected_page->page;
  });
  return is_own && !twin_entry(inspected_page->twin).is_disturbed;
}

void compare(Difference& difference) {
  const DensePage& open = *difference.open;
  difference.lines = page_differ(view_page(open.page), twin_page(open.twin), difference.masks);
}

bool take_scratch_mark(TwinNumber number) {
  std::atomic<bool>& mark = twin_entry(number).was_scratch;
  return mark.load(std::memory_order_relaxed) && mark.exchange(false, std::memory_order_relaxed);
}

// On an open page, a stray write to the allocator's records would look like the allocator's own.
bool is_in_heap(PageIndex page) {
  return store::kAreas[store::kHeapArea].range.contains(store::address_of_page(page));
}

bool is_written_outside(PageIndex page) {
  return write_observers.any(&WriteObserver::is_written_outside, page);
}

void prepare_page(const Difference& difference) {
  const DensePage& open = *difference.open;
  if (is_written_outside(open.page)) twin_entry(open.twin).is_joint = true;
  inspected_page = &open;
  if (validator != nullptr) {
    validator->inspect_open(placement_of_page(open.page), view_page(open.page), twin_page(open.twin),
                            difference.lines, difference.masks, is_inspected_page_own);
  }
  process::count(Counter::kLogPages);
  reserve_image(open.page);
  write_observers.notify(&WriteObserver::logging, open.page);
}

// The thread may have used another's atomic word unseen, since its own stores to the page take no fault.
void leave_out_foreign_bytes(std::span<Difference> batch) {
  for_each_foreign_line([&](process::ThreadIndex thread, const NotedBytes& bytes) {
    if (!ledger.open_pages.contains(bytes.page())) return;
    if (bytes.is_atomic()) {
      tie_to(thread);
      twin_entry(twin_of(bytes.page())).has_shared_words = true;
    }
    const auto found =
        std::ranges::find(batch, bytes.page(), [](const Difference& each) { return each.open->page; });
    const uint64_t line = uint64_t{1} << bytes.line_in_page();
    if (found == batch.end() || (found->lines & line) == 0 || twin_entry(found->open->twin).is_joint) return;
    if ((found->masks[bytes.line_in_page()] &= ~bytes.mask) == 0) found->lines &= ~line;
  });
}

bool counts_as_loose(const Difference& difference) {
  return needs_order() && (ledger.noting != Noting::kOwn || twin_entry(difference.open->twin).is_joint);
}

// A page closes under the same hold of the lock, or its twin would have to be brought up to date.
void log_part(std::span<Difference> batch, bool is_loose) {
  records.begin(is_loose);
  bool has_changes = false;
  for (Difference& difference : batch) {
    DensePage& open = *difference.open;
    if (open.twin == 0 || counts_as_loose(difference) != is_loose) continue;
    if (twin_entry(open.twin).is_joint)
      undo_log.give_up("another thread or process had to open the same page");
    if (twin_entry(open.twin).has_shared_words)
      undo_log.give_up("another thread has used an atomic word in a page that it wrote densely");
    if (difference.lines != 0) {
      if (!std::exchange(has_changes, true) && is_loose) note_loose_writes();
      if ((is_loose && ledger.noting != Noting::kOwn) || is_written_outside(open.page))
        write_observers.notify(&WriteObserver::logging_loosely, open.page, is_loose ? kLooseKey : own_key());
      if (undo_log.is_recording())
        undo_log.add(open.page, twin_page(open.twin), difference.lines, difference.masks);
      records.add_page(open.page, view_page(open.page), difference.lines, difference.masks);
      // Only now, since another thread may have changed one of those words until it was read.
      if (!is_loose) order_dense_changes(open.page, difference.lines, difference.masks);
    }
    if (!difference.closes) continue;
    // A region that overwrote a loose write has logged it in its own record, which the cut must wait for.
    if (is_loose && ledger.noting == Noting::kLoose && twin_entry(open.twin).is_disturbed)
      note_loose_writes();
    give_twin(open.page);
    open.twin = 0;
  }
  ledger.has_stored |= has_changes;
  if (has_changes) records.flush(kNoKey, Then::kStaysOpen);
}

void log_batch(std::span<Difference> batch) {
  const LogGuard guard;
  for (Difference& difference : batch) {
    if (twin_entry(difference.open->twin).is_disturbed) compare(difference);
  }
  if (needs_order() && ledger.noting == Noting::kOwn) leave_out_foreign_bytes(batch);
  log_part(batch, false);
  log_part(batch, true);
}

enum class PageAnswer : uint8_t { kIsFree, kStaysOpen, kWillClose };

PageAnswer ask_for_page(PageIndex page, Duration waited) {
  const TwinNumber number = ledger.open_pages.contains(page) ? 0 : twin_of(page);
  if (number == 0) return PageAnswer::kIsFree;
  if (twin_entry(number).is_joint) return PageAnswer::kStaysOpen;
  const process::ThreadIndex owner = twin_entry(number).first_opener;
  Writer& writer = tracked_writers.all[owner];
  const bool has_savepoint = writer.has_savepoint || undo_log.is_recording();
  if (writer.holds_buffers || waited > (has_savepoint ? kPatienceForSavepoint : kPatienceForPage))
    return PageAnswer::kStaysOpen;
  writer.must_close = true;
  nudge(owner);
  return PageAnswer::kWillClose;
}

}  // namespace

bool DensePages::has_room(int times) const {
  return pages_.size() < times * kMostDensePages && !ledger.open_pages.is_fragmented(times);
}

// The faults come before the lock. Nothing writes to the view meanwhile.
void DensePages::open_closed(PageRun run, PageRun needed) {
  const ByteRange range = run.in_view();
  protect(range, PROT_READ | PROT_WRITE);
  if (run.end - run.first > 1) os::sys(SYS_madvise, range.begin, range.size(), MADV_POPULATE_WRITE);
  process::count(Counter::kOpenedPages, run.end - run.first);
  const TwinsShown shown;
  for (PageIndex page = run.first; page < run.end;) {
    const LogGuard guard;
    for (const PageIndex end = std::min<PageIndex>(run.end, page + kBatchSize); page < end; ++page) {
      if (twin_of(page) != 0 && (page < needed.first || page >= needed.end)) {
        protect(PageRun{page, page + 1}.in_view(), PROT_READ);
        continue;
      }
      pages_.push_back({page, take_twin(page), 0, false, heat.was_closed_too_soon(page)});
      ledger.open_pages.set(page, true);
    }
  }
}

void DensePages::open(PageRun run, PageRun needed) {
  const auto is_wanted = [&](PageIndex page) {
    const bool is_needed = page >= needed.first && page < needed.end;
    return !ledger.open_pages.contains(page) && may_write(view_of(page)) && (is_needed || twin_of(page) == 0);
  };
  for (PageIndex next = 0; run.first < run.end; run.first = next + 1) {
    for (next = run.first; next < run.end && is_wanted(next);) ++next;
    if (next != run.first) open_closed({run.first, next}, needed);
  }
  self.interest |= process::kReleases;
  cover_tracks();
}

void DensePages::open_hot() {
  if (options.has_names || ledger.count < kFewestHotLines || !may_open_for_speed()) return;
  hot_.clear();
  for (const NotedBytes& bytes : ledger.lines()) {
    const PageIndex page = bytes.page();
    if (is_in_heap(page) && heat.count_line(page)) hot_.push_back(page);
  }
  std::ranges::sort(hot_);
  const auto follows = [&](size_t i) { return hot_[i] == hot_[i - 1] + 1; };
  os::for_each_joined(hot_.size(), follows, [&](size_t first, size_t count) {
    const PageRun run{hot_[first], hot_[first + count - 1] + 1};
    if (has_room()) open(run, run);
    return true;
  });
}

void DensePages::protect_closed() {
  size_t kept = 0;
  PageRun run{};
  for (const DensePage open : pages_) {
    if (open.twin != 0) {
      pages_[kept++] = open;
      continue;
    }
    if (!options.has_names && is_in_heap(open.page)) heat.note_closing(open.page);
    if (open.page != run.end || !follows_in_view(open.page) || run.first == run.end) {
      if (run.first != run.end) protect(run.in_view(), PROT_READ);
      run.first = open.page;
    }
    run.end = open.page + 1;
  }
  if (run.first != run.end) protect(run.in_view(), PROT_READ);
  if (kept != pages_.size()) self.writable = {};
  pages_.resize(kept);
}

void DensePages::publish(bool closes_all) {
  if (pages_.empty()) return;
  // Closing in order never splits more mappings than there were.
  if (closes_all) std::ranges::sort(pages_, {}, &DensePage::page);
  const bool are_few = pages_.size() <= kFewDensePages;
  const TwinsShown shown;
  std::array<Difference, kBatchSize> batch;
  size_t count = 0;
  is_comparing_ = true;
  for (DensePage& open : pages_) {
    Difference& difference = batch[count];
    difference.open = &open;
    compare(difference);
    const bool is_used = take_scratch_mark(open.twin) || difference.lines != 0;
    open.is_revisited |= is_used && open.idleness > 1 && open.was_used;
    open.was_used |= is_used;
    open.idleness = is_used ? 0 : std::min<uint32_t>(open.idleness + 1, kLongPatience);
    const uint32_t patience = are_few || open.is_revisited ? kLongPatience : kShortPatience;
    difference.closes = closes_all || (open.idleness >= patience && !ledger.open_pages.is_fragmented());
    if (difference.lines != 0) prepare_page(difference);
    if (difference.lines != 0 || difference.closes) ++count;
    if (count != batch.size() && (count == 0 || &open != &pages_.back())) continue;
    const std::span full = std::span(batch).first(std::exchange(count, 0));
    log_batch(full);
    for (const Difference& each : full) ledger.open_pages.set(each.open->page, !each.closes);
    records.wait_for_medium();
  }
  is_comparing_ = false;
  protect_closed();
  cover_tracks();
}

// In another thread's page, the block would look like a stray write to free memory.
void DensePages::give_up_changes(ByteRange place, uint64_t kept_bits) const {
  std::optional<TwinsShown> shown;
  for (PageIndex page = store::page_of(place.begin); store::address_of_page(page) < place.end; ++page) {
    const TwinNumber number = twin_of(page);
    if (number == 0) continue;
    if (!ledger.open_pages.contains(page)) {
      twin_entry(number).is_disturbed = true;
      continue;
    }
    if (!shown) shown.emplace();
    const ByteRange part = place & ByteRange::sized(store::address_of_page(page), kPageSize);
    const Page& twin = twin_page(number);
    Page& words = view_page(page);
    twin_entry(number).was_scratch.store(true, std::memory_order_relaxed);
    if (part.size() == kPageSize && kept_bits == ~uint64_t{0}) {
      words = twin;
      continue;
    }
    // Without a branch, which would be mispredicted at every other word.
    for (size_t word = part.begin % kPageSize / 8, end = word + part.size() / 8; word < end; ++word) {
      const uint64_t old = twin[word];
      words[word] = old & (kept_bits | -static_cast<uint64_t>(words[word] == old));
    }
  }
}

bool is_open_elsewhere(PageIndex page) {
  return (options.has_names && twin_of(page) != 0) || is_written_outside(page);
}

bool may_open_for_speed() {
  if (options.settings->stores != config::Stores::kAuto)
    return options.settings->stores == config::Stores::kPages;
  return !writes_loosely() || os::rough_now() >= dense_pages.rests_until;
}

bool ask_for_pages(PageRun run) {
  if (!needs_order()) return !has_twins();
  if (!has_twins()) return true;
  for (const Duration start = os::now();;) {
    PageAnswer worst = PageAnswer::kIsFree;
    for (PageIndex page = run.first; page < run.end; ++page)
      worst = std::max(worst, ask_for_page(page, os::now() - start));
    if (worst != PageAnswer::kWillClose) return worst == PageAnswer::kIsFree;
    std::optional<process::Blocked> blocked;
    if (self.busy == 0) blocked.emplace();
    os::sleep_for(50us);
  }
}

}  // namespace nv::commit

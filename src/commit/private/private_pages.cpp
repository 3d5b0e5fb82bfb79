#include "commit/private/private_pages.h"

#include "commit/channels/epoll_sets.h"
#include "commit/disk_space.h"
#include "commit/files/file_keeping.h"
#include "commit/files/loans.h"
#include "commit/files/unlocked_files.h"
#include "commit/flusher.h"
#include "commit/private/diff.h"
#include "commit/private/direct_ranges.h"
#include "commit/private/publisher.h"
#include "commit/private/region_starts.h"
#include "commit/private/undo.h"
#include "commit/regions/regions.h"
#include "commit/regions/watch.h"
#include "commit/segments/extents.h"
#include "commit/segments/restrictions.h"
#include "commit/segments/segment_access.h"
#include "commit/working_copy.h"
#include "store/checksum.h"

namespace nv::commit {

NV_PER_THREAD bool is_comparing = false;

namespace {

using store::page_of;

// With no more pages open than this, comparing is too cheap to be worth timing, or closing soon.
constexpr size_t kFewPages = 16;
constexpr uint32_t kHaste = 8;
constexpr int kFewLines = 8;
constexpr Duration kSyncPatience = 1s;

alignas(kPageSize) constexpr Page kZeroPage{};
constinit Differ diff = nullptr;
NV_PER_THREAD bool wants_settled = false;
NV_PER_THREAD uint32_t idleness_step = 2;

Key own_key() { return key_of_thread(self.index); }

void update_interest() {
  const bool any_open = !open_pages.all().empty();
  const bool releases =
      any_open || publisher.is_entangled() || wants_settled || wants_region_end || owes_sync_at_end;
  self.interest = (releases ? process::kReleases : 0) | (any_open ? process::kAcquires : 0);
}

// The CPU's own prefetching starts afresh on each page.
void prefetch(const OpenPage& open) {
  for (size_t word = 0; word < 8 * store::kWordsPerLine; word += store::kWordsPerLine) {
    __builtin_prefetch(&view_page(open.page)[word]);
    __builtin_prefetch(&open_pages.twin(open)[word]);
  }
}

Territory territory_of_page(PageIndex page) {
  return store::is_in_extent(page) ? territory_of(*find_mapping(extent_holding(page).segment)) : Territory{};
}

// Returns whether some page is due to close.
bool collect_changes(Validator* checks = validator) {
  is_comparing = true;
  const std::span<OpenPage> pages = open_pages.all();
  const bool few = pages.size() <= kFewPages;
  const uint32_t step = few ? 1 : idleness_step;
  const uint64_t start = few ? 0 : os::cycles();
  size_t changed = 0;
  bool due = false;
  store::ByteMasks masks;
  open_pages.advance_clock(step);
  for (OpenPage& open : pages) {
    if (!few && &open != &pages.back()) prefetch((&open)[1]);
    const Page& page = view_page(open.page);
    const uint64_t lines = diff(page, open_pages.twin(open), masks);
    // Most pages that are written once, as buffers are, are not written again for a long time.
    const bool is_spent = !few && open.was_written && !open.is_revisited;
    open.is_revisited |= lines != 0 && open.was_written && open.idleness > 1;
    open.was_written |= lines != 0;
    open.idleness =
        lines == 0 ? std::min(open.idleness + (is_spent ? kHaste : 1) * step, OpenPages::kPatience) : 0;
    due |= open.idleness >= OpenPages::kPatience;
    if (lines == 0) continue;
    if (checks != nullptr)
      checks->inspect(territory_of_page(open.page), page, open_pages.twin(open), lines, masks);
    // A small change may be a pointer to a large one; see refresh().
    const bool is_small = !few && std::popcount(lines) <= kFewLines;
    is_small ? publisher.put_off(page, lines, masks, open)
             : publisher.add(open.page, page, lines, masks, &open);
    ++changed;
  }
  is_comparing = false;
  if (checks != nullptr) checks->finish();
  publisher.add_late();
  // Only a round that was mostly comparing tells what comparing costs.
  if (!few && changed <= pages.size() / 16) idleness_step = open_pages.idleness_for(os::cycles() - start);
  return due;
}

// Brings in the bytes that others changed, except where this thread has changed them too.
void refresh_page(OpenPage& open) {
  const Page& working = working_page(open.page);
  store::ByteMasks masks;
  const uint64_t lines = diff(working, open_pages.twin(open), masks);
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

// The thread's stack may be open to threads that may not see the pages.
void cover_tracks() {
  if (has_secrets.load(std::memory_order_relaxed)) os::clear_vector_registers();
}

void append_alone(const store::Change& change) {
  const std::span bytes(reinterpret_cast<const std::byte*>(&change), change.size);
  process::count(Counter::kLogBytes, redo_log().append(store::RecordKind::kChanges, {},
                                                       {bytes, store::checksum(bytes), log_reach}));
}

long sync_log() {
  if (redo_log().on_pmem()) return redo_log().error();
  const process::RuntimeScope scope;
  const Timed timed;
  return redo_log().sync();
}

}  // namespace

bool depends_on_open_region() {
  if (!dependence.may_carry(own_key())) return false;
  const process::RuntimeScope scope;
  const LogGuard guard;
  return dependence.carries(own_key());
}

bool depends_on_region_of(process::ThreadIndex thread) {
  const LogGuard guard;
  return dependence.carries(own_key(), thread);
}

void start_private_pages(os::Simd simd) { diff = differ_for(simd); }

Then what_release_does() {
  apply_credits();
  return in_region() ? Then::kStaysOpen : Then::kEnds;
}

void release(Key key, Then then) {
  const Timed timed;
  ensure_view();
  if (then == Then::kEnds) log_borrowers_writes();
  const bool due = collect_changes();
  publisher.flush(key, then);
  if (then == Then::kEnds) forget_region_start();
  if (due) open_pages.close_idle();
  if (file_keeper != nullptr) review_unlocked_writes();
  if (wants_settled && then == Then::kEnds && !publisher.is_entangled()) {
    wants_settled = false;
    observers.notify(&Observer::settled);
  }
  update_interest();
  cover_tracks();
}

bool finish_release() {
  if (!publisher.take_logged()) return true;
  const bool is_done =
      options.settings->sync != config::Sync::kUnlock || (!publisher.is_entangled() && sync_log() == 0);
  wait_for_log_space();
  return is_done;
}

void spill() {
  collect_changes();
  publisher.flush(kNoKey, Then::kStaysOpen);
  open_pages.close_all();
  update_interest();
}

void publish_undoing() {
  collect_changes(nullptr);
  publisher.flush(kNoKey, Then::kStaysOpen);
  if (validator != nullptr) validator->forget();
  update_interest();
  cover_tracks();
}

void drop_changes(ByteRange range) {
  if (policy != Policy::kPrivate || validator == nullptr || open_pages.all().empty()) return;
  if (!is_in_segment_zone(range.begin)) return open_pages.revert(range);
  const Reached reached = reach_block(range);
  for_each_extent(reached.mapping->segment, reached.offsets(),
                  [](ExtentIndex extent, ByteRange part) { open_pages.revert(in_area(extent, part)); });
}

void close_segment(SegmentId segment, bool may_end) {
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
void refresh() {
  if (policy != Policy::kPrivate) return;
  expect_borrowers_writes();
  constexpr int kMostLooks = 4;
  for (int look = 0; look < kMostLooks; ++look) {
    if (merging.load(std::memory_order_acquire)) const os::Locked wait(redo_log());
    const uint64_t latest = merges.load(std::memory_order_acquire);
    if (std::exchange(publisher.merges_seen, latest) == latest) return;
    const Timed timed;
    for (OpenPage& open : open_pages.all()) {
      const uint32_t version = version_of(open.page).load(std::memory_order_acquire);
      if (std::exchange(open.version, version) != version) refresh_page(open);
    }
    cover_tracks();
  }
}

void depend_on(Key key) {
  if (process::acquires_wanted.load(std::memory_order_acquire) == 0 || !dependence.may_carry(key)) return;
  ensure_view();
  publisher.depend_on(key);
  update_interest();
}

void acquire(Key key) {
  if (policy != Policy::kPrivate) return;
  depend_on(key);
  refresh();
}

void publish_early(Key key) {
  // A thread that starts later gets everything from its creator.
  if (policy != Policy::kPrivate || process::all_threads().size() == 1) return;
  release(key, in_region() ? Then::kStaysOpen : Then::kEndsIfSeen);
}

bool carries_dependence(Key key) {
  if (policy != Policy::kPrivate || !dependence.may_carry(key)) return false;
  const LogGuard guard;
  return dependence.carries(key);
}

void pass_dependence(Key key) {
  if (policy == Policy::kPrivate) publisher.flush(key, Then::kStaysOpen);
}

void forget_dependence(Key key) {
  if (!dependence.may_carry(key)) return;
  const LogGuard guard;
  dependence.forget(key);
}

void stop_hastening() {
  const LogGuard guard;
  dependence.stop_hastening();
}

void notify_when_settled() {
  wants_settled = true;
  self.interest |= process::kReleases;
}

void settle_if_unobservable() {
  if (!options.has_names) end_unlocked_writes();
}

void end_unlocked_writes() {
  if (policy == Policy::kPrivate && !in_region()) release(kNoKey, Then::kEnds);
}

bool private_fault(Address address, Access access) {
  const bool was_hidden = make_readable({address, address + 1});
  return (access == Access::kWrite && open_for_write(page_of(address))) || was_hidden;
}

bool open_for_write(PageIndex page) {
  if (open_pages.is_open(page)) return false;
  if (open_pages.is_fragmented()) {
    if (!store::is_in_extent(page) && open_pages.open_without_splitting(page)) return true;
    spill();
  }
  open_pages.open_for_fault(page);
  // The page is now newer than the others.
  refresh();
  return true;
}

// No page may close between the opening of a call's first buffer and the call.
void begin_private_buffers() {
  if (open_pages.is_fragmented(2)) spill();
}

void open_private_buffer(ByteRange range, Access access) {
  if (access == Access::kRead) return;
  open_pages.open(page_of(range.begin), page_of(range.end));
  self.writable = range;
}

void write_private(ByteRange range, const std::byte* bytes) {
  if (file_keeper != nullptr) note_declared_write(page_of(range.begin));
  for (Address next = 0; !range.empty(); bytes += next - std::exchange(range.begin, next)) {
    next = std::min(align_down(range.begin, kPageSize) + kPageSize, range.end);
    if (open_pages.is_open(page_of(range.begin))) {
      std::memcpy(at(view_of(page_of(range.begin)) + range.begin % kPageSize), bytes, next - range.begin);
    } else {
      publisher.write_through(range.begin, {bytes, next - range.begin});
    }
  }
  self.interest |= process::kReleases;
}

void discard_private(ByteRange range) {
  const store::Change change{page_of(range.begin), sizeof change, store::ChangeKind::kDiscard,
                             range.size() / kPageSize};
  const ByteRange offsets = ByteRange::sized(file_offset_of(change.page), range.size());
  unreserve_image(change.page, change.lines);
  const LogGuard guard;
  append_alone(change);
  for_each_working_data(offsets, [&](ByteRange data) {
    working_file->zero(data);
    for (size_t offset = data.begin; offset < data.end; offset += kPageSize)
      ++version_of(change.page + (offset - offsets.begin) / kPageSize);
  });
  ++merges;
}

void log_word(Address address, uint64_t word) {
  alignas(store::Change) std::byte buffer[store::kMaxChangeSize];
  const store::Change& change = encode_word(buffer, page_of(address), address % kPageSize, word);
  reserve_image(change.page);
  const LogGuard guard;
  append_alone(change);
}

long try_to_sync_private(Duration patience, bool hastens) {
  sync_unlocked_writes();
  const auto is_decided = [] { return redo_log().error() != 0 || !depends_on_open_region(); };
  if (hastens && !is_decided()) {
    process::in_runtime([] {
      const LogGuard guard;
      dependence.hasten(own_key());
    });
  }
  for (const Duration deadline = os::now() + patience;;) {
    // The condition takes the log's lock, which a thread must not hold while it counts as blocked.
    const uint32_t ticket = regions_ended.ticket();
    if (is_decided()) break;
    const Duration left = deadline - os::now();
    if (left <= 0ns) return -EBUSY;
    wait_at_safepoint(
        regions_ended, [&] { return regions_ended.ticket() != ticket; }, left);
  }
  return sync_log();
}

long sync_private() {
  process::in_runtime([] { release(kNoKey, Then::kEnds); });
  publisher.take_logged();
  // New regions are held back in short spells, so that a chain can end but one long region stalls nobody for
  // long.
  constexpr int kSpells = 4;
  long result = -EBUSY;
  for (int spell = 0; spell < kSpells && result == -EBUSY; ++spell)
    result = try_to_sync_private(kSyncPatience / kSpells, true);
  if (result == 0) wait_for_log_space();
  if (result != -EBUSY) return result;
  std::optional<Dependence::Slot> oldest;
  process::in_runtime([&] {
    const LogGuard guard;
    oldest = dependence.find_oldest(own_key());
  });
  report_giving_up(oldest < Dependence::kNextSync ? oldest : std::nullopt);
  return -EBUSY;
}

void adopt_private(PageIndex first, std::span<const Page> pages) {
  // This spares the merges a fault for each page. Nobody can see them yet.
  working_file->write_at(pages.data(), pages.size_bytes(), first * kPageSize);
  store::ByteMasks masks;
  for (const Page& page : pages) publisher.add(first++, page, diff(page, kZeroPage, masks), masks, nullptr);
  self.interest |= process::kReleases;
}

void overlay_own_changes(ByteRange range, std::byte* copy) {
  alignas(store::Change) std::byte change[store::kMaxChangeSize];
  store::ByteMasks masks;
  for (const OpenPage& open : open_pages.all()) {
    const Address address = view_of(open.page);
    if (!range.contains(address)) continue;
    const uint64_t lines = diff(view_page(open.page), open_pages.twin(open), masks);
    store::apply_write(store::encode_write(change, open.page, view_page(open.page), lines, masks),
                       *reinterpret_cast<Page*>(copy + (address - range.begin)));
  }
}

uint64_t weigh_unpublished(Weigher weigh) {
  uint64_t weight = 0;
  store::ByteMasks masks;
  for (const OpenPage& open : open_pages.all()) {
    const Page& page = view_page(open.page);
    const uint64_t lines = diff(page, open_pages.twin(open), masks);
    weight += weigh(open.page, page, lines, masks);
  }
  cover_tracks();
  return weight;
}

void reset_private_thread() {
  open_pages.forget();
  forget_epoll_sets();
  publisher = {};
  undo_log = {};
  wants_settled = has_view = false;
  resume_private_thread();
}

void resume_private_thread() {
  if (validator != nullptr) validator->forget();
  if (dependence.may_carry(own_key())) publisher.note_dependence();
  if (has_view) refresh();
  update_interest();
}

void reset_private_pages() {
  dependence.reset();
  merging = false;
  std::construct_at(&regions_ended);
  forget_direct_ranges();
  reset_private_thread();
}

}  // namespace nv::commit

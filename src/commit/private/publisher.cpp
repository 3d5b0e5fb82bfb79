#include "commit/private/publisher.h"

#include "commit/disk_space.h"
#include "commit/private/private_pages.h"
#include "commit/regions/undo_log.h"
#include "commit/working_copy.h"
#include "store/log/change.h"

namespace nv::commit {

NV_THREAD_STATE(Publisher, publisher, /*fork=*/os::kReset, /*resume=*/os::kKept);

namespace {

// A large release goes in pieces, between which other threads get their turns.
constexpr size_t kRecordSize = 96 * kKiB;
static_assert(kRecordSize + store::kMaxChangeSize <= store::LogWriter::kMaxChangesSize);

// A byte that this thread changed, and that no longer holds what this thread last saw there.
void check_for_races(const store::Change& change, const Page& twin) {
  const Page& working = working_page(change.page);
  store::for_each_word(change, [&](size_t word, uint64_t /*value*/, uint64_t mask) {
    if (((working[word] ^ twin[word]) & mask) == 0) return;
    process::count(Counter::kRaces);
    std::atomic<bool>& has_reported = private_pages.has_reported_race;
    if (has_reported.load(std::memory_order_relaxed) || has_reported.exchange(true)) return;
    os::warn("data race: two threads wrote the persistent word at ",
             os::Hex{view_of(change.page) + word * sizeof(uint64_t)},
             " with no lock between them. A program that relies on atomics needs NVTHREADS_PAGES=tracked or "
             "shared");
  });
}

void copy_lines(Page& to, const Page& from, uint64_t lines) {
  if (lines == ~uint64_t{0}) return void(to = from);
  store::for_each_bit(lines, [&](size_t line) {
    std::memcpy(&to[line * store::kWordsPerLine], &from[line * store::kWordsPerLine], store::kLineSize);
  });
}

}  // namespace

void Publisher::add(PageIndex index, const Page& page, uint64_t lines, const store::ByteMasks& masks,
                    OpenPage* open) {
  if (changes_.size() >= kRecordSize) flush(kNoKey, Then::kStaysOpen);
  changes_.reserve(kRecordSize + store::kMaxChangeSize);
  changes_.resize(changes_.size() + store::encode_write(changes_.end(), index, page, lines, masks).size);
  owners_.push_back(open);
  earlier_writes.note_published(index, page, lines, masks);
  prepare(index, lines, masks, open);
}

void Publisher::put_off(const Page& page, uint64_t lines, const store::ByteMasks& masks, OpenPage& open) {
  if (late_changes_.size() >= kRecordSize) add_late();
  late_changes_.reserve(kRecordSize + store::kMaxChangeSize);
  late_changes_.resize(late_changes_.size() +
                       store::encode_write(late_changes_.end(), open.page, page, lines, masks).size);
  late_owners_.push_back(&open);
  earlier_writes.note_published(open.page, page, lines, masks);
  prepare(open.page, lines, masks, &open);
}

void Publisher::add_late() {
  if (late_changes_.empty()) return;
  if (changes_.size() + late_changes_.size() > kRecordSize) flush(kNoKey, Then::kStaysOpen);
  changes_.resize(changes_.size() + late_changes_.size());
  std::ranges::copy(late_changes_, changes_.end() - late_changes_.size());
  for (OpenPage* open : late_owners_) owners_.push_back(open);
  late_changes_.clear();
  late_owners_.clear();
}

void Publisher::prepare(PageIndex index, uint64_t lines, const store::ByteMasks& masks, OpenPage* open) {
  process::count(Counter::kLogPages);
  reserve_image(index);
  write_observers.notify(&WriteObserver::logging, index);
  if (open != nullptr && undo_log.is_recording()) undo_log.add(index, open_pages.twin(*open), lines, masks);
  // Takes the page fault of the merge now, while no other thread has to wait for it.
  static_cast<void>(
      *static_cast<volatile uint64_t*>(&working_page(index)[std::countr_zero(lines) * store::kWordsPerLine]));
}

// The working copy gets the bytes early, which only a thread that races with this one can tell. They are
// merged again in their turn.
void Publisher::write_through(Address address, std::span<const std::byte> bytes) {
  const PageIndex index = store::page_of(address);
  const ByteRange range = ByteRange::sized(address % kPageSize, bytes.size());
  __builtin_prefetch(&version_of(index), 1);
  Page page;
  store::ByteMasks masks;
  uint64_t lines = 0;
  for (size_t line = range.begin / store::kLineSize; line * store::kLineSize < range.end; ++line) {
    const ByteRange part = range & ByteRange::sized(line * store::kLineSize, store::kLineSize);
    masks[line] = ~uint64_t{0} >> (store::kLineSize - part.size()) << part.begin % store::kLineSize;
    lines |= uint64_t{1} << line;
    std::memset(&page[line * store::kWordsPerLine], 0, store::kLineSize);
  }
  std::byte* staged = reinterpret_cast<std::byte*>(&page) + range.begin;
  std::memcpy(staged, bytes.data(), bytes.size());
  // Reading the source may have faulted, and opened this page too.
  if (open_pages.is_open(index))
    return void(std::memcpy(at(view_of(index) + range.begin), staged, bytes.size()));
  if (undo_log.is_recording()) undo_log.add(index, working_page(index), lines, masks);
  add(index, page, lines, masks, nullptr);
  const os::Locked locked(redo_log());
  open_protection_key();
  std::memcpy(reinterpret_cast<std::byte*>(&working_page(index)) + range.begin, staged, bytes.size());
  close_protection_key();
  version_of(index).store(version_of(index).load(std::memory_order_relaxed) + 1, std::memory_order_release);
}

void Publisher::merge(const store::Change& change, OpenPage* open) {
  const uint32_t version = version_of(change.page).load(std::memory_order_relaxed);
  if (write_observers.any(&WriteObserver::merges, change)) {
    // Another process may be writing the rest of the page.
  } else if (open != nullptr && open->version == version) {
    // Nobody else has written the page, so the rest of each line is the same on both sides.
    ++open->version;
    copy_lines(working_page(change.page), view_page(change.page), change.lines);
  } else {
    if (open != nullptr) check_for_races(change, open_pages.twin(*open));
    store::apply_write(change, working_page(change.page));
  }
  version_of(change.page).store(version + 1, std::memory_order_release);
}

void Publisher::merge_all() {
  OpenPage** owner = owners_.begin();
  private_pages.is_half_merged.store(true, std::memory_order_relaxed);
  std::atomic_signal_fence(std::memory_order_seq_cst);
  store::for_each_change({changes_.begin(), changes_.size()},
                         [&](const store::Change& change) { merge(change, *owner++); });
  if (has_changes()) {
    const uint64_t before = private_pages.merges.load(std::memory_order_relaxed);
    private_pages.merges.store(before + 1, std::memory_order_release);
    if (private_view.merges_seen == before) ++private_view.merges_seen;
  }
  private_pages.is_half_merged.store(false, std::memory_order_release);
}

void Publisher::flush(Key key, Then then) {
  if (key != kNoKey && undo_log.is_recording()) undo_log.expose();
  const std::span<const std::byte> changes(changes_.begin(), changes_.size());
  region_log.append(changes, key, then, [&] { merge_all(); });
  OpenPage** owner = owners_.begin();
  store::for_each_change(changes, [&](const store::Change& change) {
    if (OpenPage* open = *owner++)
      copy_lines(open_pages.own_twin(*open), view_page(change.page), change.lines);
  });
  changes_.clear();
  owners_.clear();
}

}  // namespace nv::commit

#include "commit/tracked/records.h"

#include "commit/disk_space.h"
#include "commit/regions/undo_log.h"
#include "commit/segments/extents.h"
#include "commit/segments/restrictions.h"
#include "commit/segments/segments.h"
#include "commit/tracked/loose_writes.h"
#include "commit/tracked/ordering.h"
#include "commit/tracked/twins.h"
#include "commit/working_copy.h"

namespace nv::commit {

NV_THREAD_STATE(Records, records, /*fork=*/os::kReset, /*resume=*/os::kKept);

namespace {

constexpr size_t kLargestRecord = 96 * kKiB;
static_assert(kLargestRecord + store::kMaxChangeSize <= store::LogWriter::kMaxChangesSize);

store::Change& start_change(void* output, PageIndex page) {
  return *std::construct_at(static_cast<store::Change*>(output),
                            store::Change{page, sizeof(store::Change), store::ChangeKind::kWrite, 0});
}

bool can_join(const store::Change* change, const NotedBytes& bytes) {
  return change != nullptr && change->page == bytes.page() && change->lines >> bytes.line_in_page() == 0;
}

// Each word is read whole, since another thread may be storing to it.
void extend_change(store::Change& change, const NotedBytes& bytes, const Line& words) {
  auto* output = at<uint64_t>(address_of(&change) + change.size);
  const uint64_t mask = *output++ = bytes.mask.load(std::memory_order_relaxed);
  store::for_each_word(mask, [&](size_t word, uint64_t selected) {
    *output++ = *static_cast<const volatile uint64_t*>(&words[word]) & selected;
  });
  change.lines |= uint64_t{1} << bytes.line_in_page();
  change.size = static_cast<uint16_t>(address_of(output) - address_of(&change));
}

void keep_old_bytes(const NotedBytes& bytes, const Line& before) {
  alignas(store::Change) std::byte buffer[sizeof(store::Change) + sizeof(uint64_t) + sizeof before];
  store::Change& change = start_change(buffer, bytes.page());
  extend_change(change, bytes, before);
  undo_log.add(change);
  if (has_secrets()) explicit_bzero(buffer, sizeof buffer);
}

// A thread that logs loose writes in its region logs other threads'.
void tell_opener(PageIndex page, bool is_loose) {
  const TwinNumber number = twin_of(page);
  if (number != 0 && (is_loose || twin_entry(number).first_opener != self.index))
    twin_entry(number).has_shared_words = true;
}

// A fault in the validator may publish the ledger.
void show_ledger() {
  for (size_t number = 0; number < ledger.count; ++number) {
    const OwnLine& own = ledger.tables->lines[number];
    Line before = *own.alias;
    store::for_each_word(ledger.shared->lines[number].mask, [&](size_t word, uint64_t noted) {
      before[word] = (before[word] & ~noted) | (own.before[word] & noted);
    });
    const bool in_segment = is_in_segment_zone(own.view);
    const Placement placement = in_segment ? find_placement(own.view) : Placement{};
    if (!in_segment || placement.segment != 0)
      validator->show_noted(placement, ByteRange::sized(own.view, sizeof before),
                            std::as_bytes(std::span(before)).data());
  }
}

}  // namespace

void Records::make_room() {
  if (changes_.size() >= kLargestRecord) flush(kNoKey, Then::kStaysOpen);
  changes_.reserve(kLargestRecord + store::kMaxChangeSize);
}

void Records::add_line(const NotedBytes& bytes, const Line& words) {
  make_room();
  if (!can_join(last_line_, bytes)) last_line_ = &start_change(changes_.end(), bytes.page());
  if (is_loose_) write_observers.notify(&WriteObserver::logging_loosely, bytes.page(), kLooseKey);
  extend_change(*last_line_, bytes, words);
  changes_.resize(address_of(last_line_) + last_line_->size - address_of(changes_.begin()));
  if (tracked_writers.word_watchers.load(std::memory_order_relaxed) != 0) tell_word_watchers(bytes);
  if (bytes.is_atomic() && has_twins()) tell_opener(bytes.page(), is_loose_);
}

void Records::add_own_ledger() {
  const OwnLine* own = ledger.tables->lines.data();
  for (const NotedBytes& bytes : ledger.lines()) add_line(bytes, *own++->alias);
}

// The thread may not have mapped that memory, or may be kept from it.
void Records::add_foreign(const NotedBytes& bytes) {
  reserve_image(bytes.page());
  if (!store::is_in_extent(bytes.page()) && may_write(bytes.line()))
    return add_line(bytes, *at<Line>(mapped_parts + kPagesOffset + offset_of(bytes.line())));
  if (store::is_in_extent(bytes.page()) && extent_holding(bytes.page()).segment == 0) return;
  make_room();
  begin_handling_secrets();
  Line words;
  check_copying(working_file->read_padded(&words, sizeof words,
                                          file_offsets_of({bytes.line(), bytes.line() + 1}).begin));
  add_line(bytes, words);
  explicit_bzero(&words, sizeof words);
}

void Records::add_page(PageIndex index, const Page& page, uint64_t lines, const store::ByteMasks& masks) {
  make_room();
  changes_.resize(changes_.size() + store::encode_write(changes_.end(), index, page, lines, masks).size);
  last_line_ = nullptr;
}

void Records::add(const store::Change& change) {
  make_room();
  std::memcpy(changes_.end(), &change, change.size);
  changes_.resize(changes_.size() + change.size);
  last_line_ = nullptr;
}

void Records::flush(Key key, Then then) {
  const std::span<const std::byte> changes(changes_.begin(), changes_.size());
  update_twins(changes);
  for (const WriteObserver* observer : write_observers)
    store::for_each_change(changes, [&](const store::Change& change) { observer->logged(change); });
  const store::Payload payload{changes, store::checksum(changes)};
  const bool ends = then == Then::kEnds;
  bool has_ended = ends;
  if (!is_loose_) {
    if (!changes.empty() || ends) stop_presuming(self.index);
    has_ended = region_log.append_with_lock(payload, key, then);
  } else if (!changes.empty() || ends) {
    region_log.append_record(Dependence::kLoose, ends, payload);
  }
  if (has_ended) open_regions.ended.notify();
  if (has_ended || !changes.empty()) flushed_ += sizeof(store::Record) + changes.size();
  if (has_secrets()) {
    explicit_bzero(changes_.begin(), changes_.size());
    end_handling_secrets();
  }
  changes_.clear();
  last_line_ = nullptr;
}

[[gnu::flatten]] void Records::log_own_ledger_in(store::Lane& lane) {
  if (ledger.count == 0) return region_log.note_lane_commit(lane, 0);
  changes_.reserve(store::Lane::kLargestSize);
  std::byte* const begin = changes_.begin() + sizeof(store::Record);
  const uint64_t time = lane.take_time();
  const OwnLine* own = ledger.tables->lines.data();
  store::Change* change = nullptr;
  std::byte* end = begin;
  for (const NotedBytes& bytes : ledger.lines()) {
    if (!can_join(change, bytes)) change = &start_change(end, bytes.page());
    extend_change(*change, bytes, *own++->alias);
    end = reinterpret_cast<std::byte*>(change) + change->size;
    if (tracked_writers.word_watchers.load(std::memory_order_relaxed) != 0) tell_word_watchers(bytes);
  }
  region_log.note_lane_commit(lane, lane.append(changes_.begin(), end - begin, time));
  flushed_ += end - changes_.begin();
}

// Another thread may be taking a ledger of loose writes, but changes nothing in it.
void prepare_ledger() {
  if (are_changes_watched()) [[unlikely]] {
    show_ledger();
  }
  const OwnLine* own = ledger.tables->lines.data();
  PageIndex last = UINT32_MAX;
  for (const NotedBytes& bytes : ledger.lines()) {
    if (undo_log.is_recording()) keep_old_bytes(bytes, own->before);
    ++own;
    if (std::exchange(last, bytes.page()) == bytes.page()) continue;
    process::count(Counter::kLogPages);
    reserve_image(last);
    write_observers.notify(&WriteObserver::logging, last);
  }
}

void publish_ledger() {
  if (ledger.count == 0) return;
  prepare_ledger();
  {
    const LogGuard guard;
    records.begin(ledger.noting == Noting::kLoose);
    ledger.noting == Noting::kLoose ? add_own_loose_writes() : add_own_writes();
    records.flush(kNoKey, Then::kStaysOpen);
    clear_ledger();
  }
  records.wait_for_medium();
}

}  // namespace nv::commit

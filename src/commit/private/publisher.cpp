#include "commit/private/publisher.h"

#include "commit/disk_space.h"
#include "commit/files/file_keeping.h"
#include "commit/files/loans.h"
#include "commit/files/unlocked_files.h"
#include "commit/private/region_starts.h"
#include "commit/private/undo.h"
#include "commit/regions/regions.h"
#include "commit/working_copy.h"
#include "store/checksum.h"
#include "store/log/change.h"

namespace nv::commit {

static_assert(Dependence::kNextSync == process::kMaxThreads);

constinit Dependence dependence;
alignas(64) constinit std::atomic<uint64_t> merges{0};
constinit std::atomic<bool> merging{false};
constinit os::Event regions_ended;
NV_PER_THREAD Publisher publisher;

namespace {

// A large release goes in pieces, between which other threads get their turns.
constexpr size_t kRecordSize = 96 * kKiB;
static_assert(kRecordSize + store::kMaxChangeSize <= store::LogWriter::kMaxChangesSize);

constinit std::atomic<bool> race_reported{false};

// A byte that this thread changed, and that no longer holds what this thread last saw there.
void check_for_races(const store::Change& change, const Page& twin) {
  const Page& working = working_page(change.page);
  store::for_each_word(change, [&](size_t word, uint64_t /*value*/, uint64_t mask) {
    if (((working[word] ^ twin[word]) & mask) == 0) return;
    process::count(Counter::kRaces);
    if (race_reported.load(std::memory_order_relaxed) || race_reported.exchange(true)) return;
    os::warn("data race: two threads wrote the persistent word at ",
             os::Hex{view_of(change.page) + word * sizeof(uint64_t)},
             " with no lock between them. A program that relies on atomics needs NVTHREADS_PAGES=shared");
  });
}

void copy_lines(Page& to, const Page& from, uint64_t lines) {
  if (lines == ~uint64_t{0}) return void(to = from);
  store::for_each_bit(lines, [&](size_t line) {
    std::memcpy(&to[line * store::kWordsPerLine], &from[line * store::kWordsPerLine], store::kLineSize);
  });
}

}  // namespace

// These words are read at every lock, so they are written only when they change.
LogGuard::~LogGuard() {
  const uint32_t any_open = dependence.open_regions() != 0 ? 1 : 0;
  if (process::acquires_wanted.load(std::memory_order_relaxed) != any_open) {
    process::acquires_wanted.store(any_open, std::memory_order_release);
  }
  set_holding_back(Hold::kForCommit, dependence.hastened_regions() != 0);
  redo_log().unlock();
  close_protection_key();
}

void Publisher::add(PageIndex index, const Page& page, uint64_t lines, const store::ByteMasks& masks,
                    OpenPage* open) {
  if (changes_.size() >= kRecordSize) flush(kNoKey, Then::kStaysOpen);
  changes_.reserve(kRecordSize + store::kMaxChangeSize);
  changes_.resize(changes_.size() + store::encode_write(changes_.end(), index, page, lines, masks).size);
  owners_.push_back(open);
  if (is_weighing_changes) weigh_published(index, page, lines, masks);
  prepare(index, lines, masks, open);
}

void Publisher::put_off(const Page& page, uint64_t lines, const store::ByteMasks& masks, OpenPage& open) {
  if (late_changes_.size() >= kRecordSize) add_late();
  late_changes_.reserve(kRecordSize + store::kMaxChangeSize);
  late_changes_.resize(late_changes_.size() +
                       store::encode_write(late_changes_.end(), open.page, page, lines, masks).size);
  late_owners_.push_back(&open);
  if (is_weighing_changes) weigh_published(open.page, page, lines, masks);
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
  if (file_keeper != nullptr) hold_unlocked_write(index);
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
  if (is_lent_page(change.page)) {
    merge_into_loan(change);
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

void Publisher::append(process::ThreadIndex thread, bool ends, store::Payload payload) {
  const Key holder = key_of_thread(thread);
  store::LogWriter& log = redo_log();
  payload.reach = log_reach;
  regions_.clear();
  if (dependence.open_regions() != 0) dependence.list(holder, thread, regions_);
  const size_t size = log.append(ends ? store::RecordKind::kRegionEnd : store::RecordKind::kChanges,
                                 {regions_.begin(), regions_.size()}, payload);
  if (!regions_.empty()) dependence.note_record(holder, thread, size, ends || !dependence.is_open(thread));
  process::count(Counter::kLogBytes, size);
  process::count(Counter::kCommits);
  logged_ = true;
  if (!ends) return;
  // Overlapping regions can hand the oldest record on for ever, and it would then never count.
  const std::optional<store::Lsn> waiting_since = dependence.end(thread, holder);
  if (waiting_since && log.tail() - *waiting_since > std::min(log_limit / 8, kMiB)) {
    dependence.hasten(holder);
  }
}

// A thread that named an object outside any lock may not release for a long time, and nobody should wait for
// that.
void Publisher::depend_on(Key key) {
  const Key own = key_of_thread(self.index);
  const LogGuard guard;
  while (const std::optional<Dependence::Slot> loose = dependence.find_loose(key)) {
    if (*loose == self.index) break;
    append(*loose, true, {{}, store::checksum({})});
  }
  dependence.pass(key, own);
  dependence.note_sight(key, self.index);
  may_depend_ = true;
}

void Publisher::open_region() {
  if (!dependence.is_open(self.index))
    dependence.open(self.index, key_of_thread(self.index), redo_log().tail());
  dependence.set_loose(self.index, false);
  region_open_ = true;
}

void Publisher::flush(Key key, Then then) {
  const Key own = key_of_thread(self.index);
  const bool ends = then == Then::kEnds && region_open_;
  if (key != kNoKey && undo_log.is_recording()) undo_log.expose();
  if (changes_.empty() && !ends && (key == kNoKey || !dependence.may_carry(own))) {
    may_depend_ = may_depend_ && dependence.may_carry(own);
    return;
  }
  const std::span<const std::byte> changes(changes_.begin(), changes_.size());
  const uint64_t checksum = store::checksum(changes);
  if (!changes.empty() || ends) emulate_latency(sizeof(store::Record) + changes.size());
  {
    const LogGuard guard;
    const bool was_open = dependence.is_open(self.index);
    if (!changes.empty() && then != Then::kEnds && !was_open)
      dependence.open(self.index, own, redo_log().tail());
    if (!changes.empty() || (ends && was_open)) append(self.index, ends && was_open, {changes, checksum});
    region_open_ = dependence.is_open(self.index);
    if (region_open_) dependence.set_loose(self.index, then == Then::kEndsIfSeen);
    OpenPage** owner = owners_.begin();
    merging.store(true, std::memory_order_relaxed);
    std::atomic_signal_fence(std::memory_order_seq_cst);
    store::for_each_change(changes, [&](const store::Change& change) { merge(change, *owner++); });
    if (!changes.empty()) {
      const uint64_t before = merges.load(std::memory_order_relaxed);
      merges.store(before + 1, std::memory_order_release);
      if (merges_seen == before) ++merges_seen;
    }
    merging.store(false, std::memory_order_release);
    may_depend_ = dependence.open_regions() != 0 && dependence.carries(own);
    if (may_depend_ && key != kNoKey) dependence.pass(own, key);
  }
  if (ends) regions_ended.notify();
  OpenPage** owner = owners_.begin();
  store::for_each_change(changes, [&](const store::Change& change) {
    if (OpenPage* open = *owner++)
      copy_lines(open_pages.own_twin(*open), view_page(change.page), change.lines);
  });
  changes_.clear();
  owners_.clear();
}

}  // namespace nv::commit

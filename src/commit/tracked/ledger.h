// A thread's ledger: the bytes that it has stored to since it last published them, line by line.
//
// Other threads can read which bytes those are. What they held before is the thread's own.
#pragma once

#include "commit/regions/page_runs.h"
#include "commit/regions/regions.h"
#include "commit/segments/segment_kind.h"
#include "commit/write_observer.h"
#include "store/log/change.h"

namespace nv::commit {

constexpr size_t kLedgerLines = 4096;
constexpr size_t kListedWords = 256;
using Line = std::array<uint64_t, store::kWordsPerLine>;

// Some bytes of a line.
struct NotedBytes {
  std::atomic<Address> place;  // The line's, in an area or an extent. Bit 0 says that a store was atomic.
  std::atomic<uint64_t> mask;

  Address line() const { return place.load(std::memory_order_relaxed) & ~Address{1}; }
  bool is_atomic() const { return (place.load(std::memory_order_relaxed) & 1) != 0; }
  PageIndex page() const { return store::page_of(line()); }
  size_t line_in_page() const { return line() % kPageSize / store::kLineSize; }
  bool overlaps(const NotedBytes& other) const { return line() == other.line() && (mask & other.mask) != 0; }
};

// Bytes that have changed in open pages. Pages that lie a multiple of kFoldedPages apart share an entry.
constexpr size_t kFoldedPages = 64;
struct alignas(kPageSize) FoldedChanges {
  std::array<uint64_t, kFoldedPages> lines;
  std::array<store::ByteMasks, kFoldedPages> masks;  // Of those lines.
};

struct SharedLedger {
  std::array<NotedBytes, kLedgerLines> lines;
  // The words that the thread's open region has changed atomically.
  std::array<NotedBytes, kListedWords> words;
  // Of its regions that do not count yet; see dense_changes.h.
  FoldedChanges dense_changes;
};

// What other threads know of a thread.
struct alignas(64) Writer {
  // Who may use a ledger of loose writes; see loose_writes.h.
  enum Turn : uint8_t { kNotLoose, kAnyones, kOwners, kTakers };

  std::atomic<uint8_t> turn;
  std::atomic<bool> has_written;  // In its open region.
  // While there is a write observer: it has written that with no lock, and has taken none since.
  std::atomic<bool> is_outside_regions;
  std::atomic<bool> has_savepoint;
  std::atomic<bool> holds_buffers;
  std::atomic<bool> must_close;  // Another thread wants one of its pages.
  std::atomic<bool> watches_words;
  std::atomic<bool> has_shared_words;
  // These two need the log's lock. Its region is open in `dependence` for other threads' sake alone.
  std::atomic<bool> is_presumed;
  Duration presumed_at;
  std::atomic<uint32_t> line_count;
  std::atomic<uint32_t> word_count;  // Above kListedWords, any word may be among them.
};

struct Writers {
  std::array<Writer, process::kMaxThreads> all;
  // How many threads must hear if another uses their atomic words.
  alignas(64) std::atomic<uint32_t> word_watchers;
  std::atomic<size_t> used;  // Of `all`.

  void forget();
};
NV_EXTERN Writers tracked_writers;

// Leave to write in a part of an aligned kGrantSize bytes of the view.
struct Grant {
  ByteRange range;
  Address to_alias;  // These two are added to an address of the view.
  Address to_place;
  Placement placement;
  uint64_t epoch;
};
constexpr size_t kGrantSize = store::kExtentSize;

struct OwnLine {
  Line before;  // Of the noted bytes, if the thread has a savepoint or changes are watched.
  Address view;
  Line* alias;
  uint16_t bucket;
};

// The tables of the thread's own.
struct LedgerTables {
  static constexpr int kIndexBits = 13;

  std::array<uint16_t, size_t{1} << kIndexBits> index;  // One more than the number of a line.
  std::array<Grant, 1024> grants;
  std::array<OwnLine, kLedgerLines> lines;
};

// Whose the ledger's bytes are.
enum class Noting : uint8_t {
  kNothing,  // The next store must find out.
  kOwn,      // The thread's region's. In a program that needs no order among threads, all are.
  kLoose,
};

struct Ledger {
  Noting noting = Noting::kNothing;
  bool has_stored = false;   // Since the start of its region.
  bool is_settling = false;  // What it stores belongs with the region that it has just ended.
  uint32_t count = 0;
  uint32_t round = 0;  // Counts its releases.
  // How many more stores may open their page, and how often the ledger has filled since the last release.
  uint32_t pages_to_open = 0;
  uint32_t overflows = 0;
  Writer* writer = nullptr;
  SharedLedger* shared = nullptr;
  LedgerTables* tables = nullptr;  // Null until the thread has a view.
  ByteRange heap;                  // The part in which it needs no grant.
  uint64_t grant_epoch = 1;
  std::array<ByteRange, 2> objects{};  // In which its last stores were found to lie.
  OpenSet open_pages;

  std::span<const NotedBytes> lines() const { return std::span(shared->lines).first(count); }
  Grant& grant_for(Address address) const {
    return tables->grants[address / kGrantSize % tables->grants.size()];
  }
};
NV_EXTERN Ledger ledger;

// Whether threads can hand each other writes unseen, in a program that a later run can tell it from.
inline bool needs_order() {
  return options.has_names && process::thread_table.last_used.load(std::memory_order_relaxed) != 0;
}
inline bool writes_loosely() { return !in_region() && needs_order() && !ledger.is_settling; }

[[gnu::always_inline]] inline void drop_grants() {
  ++ledger.grant_epoch;
  ledger.heap = {};
  ledger.objects = {};
}

// Grants last from region to region, but a write observer must hear of the first store outside one.
[[gnu::always_inline]] inline void begin_own_writes() {
  if (!write_observers.empty()) [[unlikely]] {
    const bool is_outside = !in_region() && !ledger.is_settling;
    ledger.writer->is_outside_regions.store(is_outside, std::memory_order_relaxed);
    if (is_outside) drop_grants();
  }
  ledger.noting = Noting::kOwn;
  ledger.writer->has_written.store(true, std::memory_order_relaxed);
  self.interest |= process::kReleases;
}

void map_ledger();
SharedLedger& ledger_of(process::ThreadIndex thread);
size_t file_offset_of_ledger(process::ThreadIndex thread);
// Empties it, once its bytes have been logged.
void clear_ledger();

// Calls visit(thread, bytes) for each line of the other threads' ledgers. A store that the caller has seen
// before the call is among them, unless it has been logged.
template <class Visit>
void for_each_foreign_line(Visit visit) {
  for (process::ThreadIndex thread = 0; thread < process::all_threads().size(); ++thread) {
    const uint32_t count = thread != self.index ? tracked_writers.all[thread].line_count.load() : 0;
    if (count == 0) continue;
    for (const NotedBytes& bytes : std::span(ledger_of(thread).lines).first(count)) visit(thread, bytes);
  }
}

// What keeps a store from being noted. See noting.cpp for the first function, and obstacles.cpp for the
// second.
enum class Obstacle : uint8_t {
  kNone,
  kIsOpen,  // It needs no note.
  kRefused,
  kWhose,
  kNoRoom,
  kNoGrant,
  kUnchecked,
  kIsDense,
  kOpensPage,
};
struct StoreRequest {
  ByteRange range;  // From the first byte that is written to the last.
  uint64_t mask;    // A bit for each, unless they are all written.
  uint16_t site;
  bool is_atomic;
  bool is_runtimes;
  Obstacle obstacle;
  Address address;  // Where the obstacle is.
};
// Clears the obstacle, or changes it to kRefused.
void remove_obstacle(void* request);

}  // namespace nv::commit

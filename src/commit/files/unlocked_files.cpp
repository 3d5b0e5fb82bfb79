#include "commit/files/unlocked_files.h"

#include "commit/files/file_keeping.h"
#include "commit/files/file_segments.h"
#include "commit/files/loans.h"
#include "commit/private/private_pages.h"
#include "commit/regions/regions.h"
#include "commit/segments/extents.h"
#include "commit/segments/segment_mappings.h"
#include "os/time_budget.h"
#include "store/checksum.h"

namespace nv::commit {
namespace {

// Closing may take this much of a thread's time at once.
constexpr Duration kClosingAdvance = 10ms;
// The faults that follow cost more than the closing itself.
constexpr int kClosingCostFactor = 4;

constinit std::atomic<bool> is_unsynced{false};
constinit std::atomic<bool> holds_borrowers_writes{false};
constinit std::atomic<uint64_t> syncs{1};

struct Openings {
  bool unwatched = false;  // Some part of a file is open, so an unlocked write there would not be noticed.
  uint64_t unlocked_after = 0;  // The count of syncs at its last unlocked write, while that may be open.
  bool is_held = false;         // The release that is under way waits for the next sync.
  os::TimeBudget closing;
};
NV_PER_THREAD Openings openings;

bool is_in_file(PageIndex page) {
  return store::is_in_extent(page) && store::is_file_segment(extent_holding(page).segment);
}

bool is_outside_regions() {
  apply_credits();
  return !in_region();
}

void note_unlocked_write() {
  is_unsynced = true;
  openings.unlocked_after = syncs;
  openings.is_held = false;
  if (page_policy->logs_releases) self.interest |= process::kReleases;
}

// These two need the log's lock.
void open_until_next_sync() {
  is_unsynced = true;
  if (!dependence.is_open(Dependence::kNextSync))
    dependence.open(Dependence::kNextSync, key_of_thread(Dependence::kNextSync), redo_log().tail());
}

void depend_on_next_sync() {
  dependence.pass(key_of_thread(Dependence::kNextSync), key_of_thread(self.index));
  region_log.note_dependence();
}

void close_files() {
  for (SegmentMapping& mapping : all_mappings()) {
    if (!store::is_file_segment(mapping.segment)) continue;
    if (std::exchange(mapping.was_written, false)) page_policy->close_segment(mapping.segment, true);
    rest_mapping(mapping);
  }
  openings.unwatched = openings.is_held = false;
  openings.unlocked_after = 0;
}

bool can_afford_closing() { return openings.closing.allows(os::rough_now(), kClosingAdvance); }

}  // namespace

// The runtime's own writes are to what it knows of a file, or announced by note_file_change().
void note_opening(Address address) {
  if (file_keeper == nullptr || !has_store() || file_segment_at(address) == nullptr) return;
  if (self.busy == 0 && is_outside_regions()) return note_unlocked_write();
  if (!page_policy->logs_releases && in_region() && !can_afford_closing()) return;
  openings.unwatched = true;
  if (in_region()) self.interest |= process::kReleases;
}

void note_file_change() {
  if (has_store() && is_outside_regions()) note_unlocked_write();
}

void finish_file_call() {
  if (openings.unwatched && openings.unlocked_after != syncs && has_store() && !in_region()) close_files();
}

bool wants_files_closed() { return openings.unwatched; }

void close_files_after_region() {
  // With shared pages, the next snapshot closes everything anyway.
  if (openings.unlocked_after == syncs || (!page_policy->logs_releases && !can_afford_closing())) {
    openings.unwatched = false;
    return;
  }
  if (!can_afford_closing()) return;
  process::in_runtime([] {
    const Duration start = os::rough_now();
    close_files();
    openings.closing.spend(start, kClosingCostFactor * (os::rough_now() - start));
  });
}

// After another thread's sync, this one's pages are still open, and it cannot tell how they were written.
void review_unlocked_writes() {
  openings.is_held = false;
  if (openings.unlocked_after == 0 || openings.unlocked_after == syncs) return;
  if (in_region()) {
    openings.unlocked_after = 0;
    openings.unwatched = true;
  } else {
    close_files();
  }
}

void note_declared_write(PageIndex page) {
  if (is_in_file(page)) note_file_change();
}

void hold_unlocked_write(PageIndex page) {
  if (openings.unlocked_after == 0 || !is_in_file(page) || std::exchange(openings.is_held, true)) return;
  const LogGuard guard;
  open_until_next_sync();
  depend_on_next_sync();
}

void hold_borrowers_writes(os::Array<store::RegionId>& regions) {
  open_until_next_sync();
  holds_borrowers_writes = true;
  dependence.list(key_of_thread(Dependence::kNextSync), Dependence::kNextSync, regions);
}

void depend_on_borrowers_writes() {
  if (!holds_borrowers_writes) return;
  const LogGuard guard;
  if (holds_borrowers_writes) depend_on_next_sync();
}

bool has_unlocked_file_writes() { return is_unsynced || count_borrowers_chunks() != 0; }

void accept_unlocked_writes(store::Reach reach) {
  if (!is_unsynced) return;
  is_unsynced = false;
  holds_borrowers_writes = false;
  ++syncs;
  if (!page_policy->logs_releases || !dependence.is_open(Dependence::kNextSync)) return;
  const Key key = key_of_thread(Dependence::kNextSync);
  os::ScopedArray<store::RegionId> regions;
  dependence.list(key, Dependence::kNextSync, regions);
  redo_log().append(store::RecordKind::kRegionEnd, {regions.begin(), regions.size()},
                    {{}, store::checksum({}), reach});
  dependence.end(Dependence::kNextSync, key);
  open_regions.ended.notify();
}

void sync_unlocked_writes() {
  if (!is_unsynced && openings.unlocked_after == 0) return;
  process::in_runtime([] {
    if (!in_region()) close_files();
    const LogGuard guard;
    accept_unlocked_writes(log_reach);
  });
}

void reset_unlocked_files() {
  is_unsynced = false;
  holds_borrowers_writes = false;
  openings = {};
}

}  // namespace nv::commit

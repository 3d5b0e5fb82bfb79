#include "features/files/unlocked_writes.h"

#include "commit/commit.h"
#include "commit/regions/regions.h"
#include "commit/segments/extents.h"
#include "commit/segments/segment_mappings.h"
#include "features/files/leaving.h"
#include "features/files/segments.h"
#include "features/files/sharing/sharing.h"
#include "os/time_budget.h"

namespace nv::files {

using namespace commit;  // NOLINT(google-build-using-namespace): this file works on that layer's terms

namespace {

// Closing may take this much of a thread's time at once.
constexpr Duration kClosingAdvance = 10ms;
// The faults that follow cost more than the closing itself.
constexpr int kClosingCostFactor = 4;

constexpr Key kNextSyncKey = key_of_thread(Dependence::kNextSync);

struct UnlockedWrites {
  std::atomic<bool> is_unsynced{false};  // One has been noticed since the last sync.
  std::atomic<bool> holds_borrowers_writes{false};
  std::atomic<uint64_t> syncs{1};
  std::atomic<SegmentId> filling{0};
};
NV_SHARED_STATE(UnlockedWrites, unlocked_writes, /*fork=*/os::kReset, /*resume=*/os::kKept);

struct Openings {
  bool unwatched = false;  // Some part of a file is open, so an unlocked write there would not be noticed.
  uint64_t unlocked_after = 0;  // The count of syncs at its last unlocked write, while that may be open.
  bool is_held = false;         // The release that is under way waits for the next sync.
  bool is_ending = false;       // It ends a region.
  os::TimeBudget closing;
};
NV_THREAD_STATE(Openings, openings, /*fork=*/os::kReset, /*resume=*/os::kKept);

bool is_in_file(PageIndex page) {
  return store::is_in_extent(page) && is_file_segment(extent_holding(page).segment);
}

// The runtime writes what it knows of a file, which lies before the contents, and fills those once.
bool is_programs_page(PageIndex page) {
  if (!is_in_file(page)) return false;
  const Extent& extent = extent_holding(page);
  const Layout layout(0, Layout::room_in(file_segments()[index_of(extent.segment)].range.size()));
  return extent.segment != unlocked_writes.filling &&
         extent.offset() + page % store::kExtentPages * kPageSize >= layout.contents().begin;
}

void note_unlocked_write() {
  unlocked_writes.is_unsynced = true;
  if (page_policy->is_writing_loosely()) return;
  openings.unlocked_after = unlocked_writes.syncs;
  openings.is_held = false;
  if (page_policy->logs_releases) self.interest |= process::kReleases;
}

// These two need the log's lock.
void open_until_next_sync() {
  unlocked_writes.is_unsynced = true;
  if (!dependence.is_open(Dependence::kNextSync))
    dependence.open(Dependence::kNextSync, kNextSyncKey, redo_log().tail());
}

void depend_on_next_sync() {
  dependence.pass(kNextSyncKey, own_key());
  region_log.note_dependence();
}

void close_files() {
  for (SegmentMapping& mapping : all_mappings()) {
    if (!is_file_segment(mapping.segment)) continue;
    if (std::exchange(mapping.was_written, false)) page_policy->close_segment(mapping.segment, true);
    rest_mapping(mapping);
  }
  openings.unwatched = openings.is_held = false;
  openings.unlocked_after = 0;
}

bool can_afford_closing() { return openings.closing.allows(os::rough_now(), kClosingAdvance); }

// A program that has never started a thread need not have locks.
bool is_alone() { return process::all_threads().size() == 1; }

class UnlockedWritesObserver final : public WriteObserver {
  bool holds_commits() const override { return commits_only_on_request(); }

  // No system call commits for a program that is alone.
  bool releases_for_call() const override {
    if (is_alone()) publish_for_borrowers();
    return is_alone();
  }

  // The region may have seen what children have written.
  void ending_release() const override {
    openings.is_ending = true;
    log_borrowers_writes();
    if (!unlocked_writes.holds_borrowers_writes) return;
    const LogGuard guard;
    if (unlocked_writes.holds_borrowers_writes) depend_on_next_sync();
  }

  // The record may have to wait for the next sync.
  void logging(PageIndex page) const override {
    if (openings.unlocked_after == 0 || !is_in_file(page) || std::exchange(openings.is_held, true)) return;
    const LogGuard guard;
    open_until_next_sync();
    depend_on_next_sync();
  }

  void logging_loosely(PageIndex page, Key key) const override {
    if (!is_programs_page(page)) return;
    open_until_next_sync();
    dependence.pass(kNextSyncKey, key);
  }

  // After another thread's sync, this one's pages are still open, and it cannot tell how they were written.
  void released() const override {
    openings.is_held = false;
    if (std::exchange(openings.is_ending, false) && page_policy->notices_unlocked_writes)
      openings.unlocked_after = 0;
    if (openings.unlocked_after == 0 || openings.unlocked_after == unlocked_writes.syncs) return;
    if (!in_region()) return close_files();
    openings.unlocked_after = 0;
    openings.unwatched = true;
  }

  void syncing() const override {
    if (!unlocked_writes.is_unsynced && openings.unlocked_after == 0) return;
    process::in_runtime([] {
      if (!in_region()) close_files();
      const LogGuard guard;
      accept_unlocked_writes(log_reach);
    });
  }

  void snapshot_taken() const override { accept_unlocked_writes(store::Reach::kDescriptor); }

  bool wants_unlocks() const override { return openings.unwatched; }

  void left_region() const override {
    if (!openings.unwatched) return;
    // Where there are snapshots, the next one closes everything anyway.
    if (openings.unlocked_after == unlocked_writes.syncs ||
        (!page_policy->logs_releases && !can_afford_closing())) {
      openings.unwatched = false;
    } else if (can_afford_closing()) {
      process::in_runtime([] {
        const Duration start = os::rough_now();
        close_files();
        openings.closing.spend(start, kClosingCostFactor * (os::rough_now() - start));
      });
    }
    watch_unlocks();
  }

  void region_ended() const override { process::in_runtime(let_idle_files_go); }
};
constinit const UnlockedWritesObserver unlocked_writes_observer;

}  // namespace

void end_region_in_log(Dependence::Slot slot, store::Reach reach) {
  os::ScopedArray<store::RegionId> regions;
  dependence.list(key_of_thread(slot), slot, regions);
  redo_log().append(store::RecordKind::kRegionEnd, {regions.begin(), regions.size()},
                    {{}, store::checksum({}), reach});
  dependence.end(slot, key_of_thread(slot));
  open_regions.ended.notify();
}

void watch_unlocked_writes() { write_observers.add(unlocked_writes_observer); }

bool commits_only_on_request() {
  return is_alone() || unlocked_writes.is_unsynced || count_borrowers_chunks() != 0;
}

// The runtime's own writes are to what it knows of a file, or announced by note_file_change().
void note_opening(Address address, bool is_runtimes) {
  if (!has_store() || file_segment_at(address) == nullptr) return;
  if (!is_runtimes && !is_within_region()) return note_unlocked_write();
  // The next sync takes the thread's loose writes, and so closes what they have opened.
  if (page_policy->notices_unlocked_writes &&
      (in_region() || (unlocked_writes.is_unsynced && page_policy->is_writing_loosely())))
    return;
  if (!page_policy->logs_releases && in_region() && !can_afford_closing()) return;
  openings.unwatched = true;
  if (in_region()) self.interest |= process::kReleases;
}

void note_file_change() {
  if (has_store() && !is_within_region()) note_unlocked_write();
}

void finish_file_call() {
  if (openings.unwatched && openings.unlocked_after != unlocked_writes.syncs && has_store() && !in_region())
    close_files();
}

void begin_filling(SegmentId segment) { unlocked_writes.filling = segment; }

void end_filling() {
  if (page_policy->is_writing_loosely()) close_files();
  unlocked_writes.filling = 0;
}

void hold_borrowers_writes(std::span<const std::byte> changes, os::Array<store::RegionId>& regions) {
  open_until_next_sync();
  page_policy->logging_outside_writes(changes, kNextSyncKey);
  dependence.pass(kNextSyncKey, key_of_borrowers());
  unlocked_writes.holds_borrowers_writes = true;
  dependence.list(kNextSyncKey, Dependence::kNextSync, regions);
}

void accept_unlocked_writes(store::Reach reach) {
  if (!unlocked_writes.is_unsynced) return;
  unlocked_writes.is_unsynced = false;
  unlocked_writes.holds_borrowers_writes = false;
  ++unlocked_writes.syncs;
  if (dependence.is_open(Dependence::kNextSync)) end_region_in_log(Dependence::kNextSync, reach);
}

}  // namespace nv::files

#include "commit/tracked/loose_writes.h"

#include "commit/disk_space.h"
#include "commit/tracked/ordering.h"
#include "commit/tracked/records.h"
#include "commit/tracked/twins.h"

namespace nv::commit {
namespace {

using process::ThreadIndex;

// A store takes no longer than this many rounds of a spin, unless its thread has been preempted.
constexpr int kSpinsForStore = 64;
// The commit only depends on the cut if these run out, and a writer only makes the cut wait.
constexpr Duration kPatienceForCut = 200ms;
constexpr Duration kWritersPatience = 20ms;
constexpr Duration kAskingInterval = 500us;

struct LooseWrites {
  std::atomic<bool> is_wanted;
  std::atomic<uint64_t> cuts;
  bool has_changes;
  store::Lsn opened_at;
  size_t writer_count;
  std::array<uint16_t, process::kMaxThreads> writers;

  std::span<uint16_t> listed() { return std::span(writers).first(writer_count); }
  void forget() {
    is_wanted = false;
    has_changes = false;
    writer_count = 0;
  }
};
NV_SHARED_STATE(LooseWrites, loose_writes, /*fork=*/&LooseWrites::forget, /*resume=*/os::kKept);

// The threads that are in regions must cut as those end, even if they write nothing themselves.
void open_loose_region() {
  if (dependence.is_open(Dependence::kLoose)) return;
  loose_writes.opened_at = redo_log().tail();
  dependence.open(Dependence::kLoose, kLooseKey, loose_writes.opened_at);
  for (const process::Thread& thread : process::all_threads()) {
    if (is_in_region(thread)) all_regions.held_locks[thread.index()].is_awaited = true;
  }
}

// An object that the thread has named is no business of the other threads'.
void note_writes_of(ThreadIndex thread) {
  loose_writes.has_changes = true;
  dependence.pass(key_of_thread(thread), kLooseKey, thread);
}

// No record of theirs can leave the log before a cut, and maybe no thread ever commits. A cut closes the open
// pages, so it waits for as long as those keep up with the log.
bool is_cut_overdue() {
  return redo_log().tail() - loose_writes.opened_at > log_limit / 4 + 2 * count_twins() * kPageSize;
}

bool take_ledger(ThreadIndex thread) {
  std::atomic<uint8_t>& turn = tracked_writers.all[thread].turn;
  for (int spin = 0; spin < kSpinsForStore; ++spin) {
    uint8_t found = turn.load(std::memory_order_relaxed);
    if (found == Writer::kTakers ||
        (found == Writer::kAnyones && turn.compare_exchange_strong(found, Writer::kTakers)))
      return true;
    arch::relax();
  }
  return false;
}

void add_ledger_of(ThreadIndex thread) {
  Writer& writer = tracked_writers.all[thread];
  note_writes_of(thread);
  for (const NotedBytes& bytes : std::span(ledger_of(thread).lines).first(writer.line_count))
    records.add_foreign(bytes);
}

void stop_writing_loosely() {
  if (ledger.noting != Noting::kLoose) return;
  add_own_loose_writes();
  if (ledger.writer->turn != Writer::kNotLoose) {
    *std::ranges::find(loose_writes.listed(), self.index) = loose_writes.listed().back();
    --loose_writes.writer_count;
  }
  ledger.writer->turn = Writer::kNotLoose;
  ledger.noting = Noting::kNothing;
  region_log.note_logged();
  clear_ledger();
}

bool wait_for_cut(Duration patience) {
  const uint64_t cuts = loose_writes.cuts;
  for (const Duration deadline = os::now() + patience; loose_writes.cuts == cuts && os::now() < deadline;) {
    {
      const LogGuard guard;
      if (loose_writes.cuts != cuts || try_to_cut(std::nullopt)) return true;
      ask_for_cut();
    }
    wait_at_safepoint(
        open_regions.ended, [&] { return loose_writes.cuts != cuts; }, kAskingInterval);
  }
  return loose_writes.cuts != cuts;
}

}  // namespace

void begin_writes(bool may_wait) {
  if (ledger.noting == Noting::kOwn) return;
  if (ledger.noting == Noting::kNothing && !writes_loosely()) return begin_own_writes();
  if (may_wait && is_cut_wanted() && ledger.writer->turn != Writer::kOwners && ledger.open_pages.empty())
    wait_for_cut(kWritersPatience);
  const LogGuard guard;
  if (ledger.writer->turn == Writer::kNotLoose) {
    clear_ledger();
    ++ledger.round;
    if (!write_observers.empty()) drop_grants();
    loose_writes.writers[loose_writes.writer_count++] = static_cast<uint16_t>(self.index);
  }
  open_loose_region();
  ledger.writer->turn = Writer::kOwners;
  ledger.noting = Noting::kLoose;
  self.interest |= process::kReleases;
}

bool is_cut_wanted() { return loose_writes.is_wanted.load(std::memory_order_relaxed); }

bool await_cut() { return wait_for_cut(kPatienceForCut); }

bool has_others_loose_bytes(PageRun run) {
  bool has_any = false;
  for_each_foreign_line([&](ThreadIndex thread, const NotedBytes& bytes) {
    has_any |= bytes.page() >= run.first && bytes.page() < run.end &&
               tracked_writers.all[thread].turn != Writer::kNotLoose;
  });
  return has_any;
}

void yield_loose_writes() {
  uint8_t own = Writer::kOwners;
  ledger.writer->turn.compare_exchange_strong(own, Writer::kAnyones);
  if (is_cut_wanted()) wait_for_cut(kWritersPatience);
  region_log.look_ahead();
}

void note_loose_writes() {
  open_loose_region();
  note_writes_of(self.index);
  note_work_of(self.index);
  if (!is_cut_wanted() && is_cut_overdue()) ask_for_cut();
  watch_next_unlock();
}

void add_own_loose_writes() {
  if (ledger.writer->turn == Writer::kNotLoose || ledger.count == 0) return;
  note_loose_writes();
  for (const NotedBytes& bytes : ledger.lines()) reserve_image(bytes.page());
  records.add_own_ledger();
}

// The regions are found after the values have been read, so none is missed that has a part in those.
bool try_to_cut(std::optional<ThreadIndex> spared) {
  records.begin(true);
  stop_writing_loosely();
  if (!dependence.is_open(Dependence::kLoose)) return true;
  if (std::ranges::count_if(loose_writes.listed(), take_ledger) != std::ssize(loose_writes.listed())) {
    records.flush(kNoKey, Then::kStaysOpen);
    return false;
  }
  for (const ThreadIndex thread : loose_writes.listed()) {
    if (tracked_writers.all[thread].line_count == 0) continue;
    add_ledger_of(thread);
    note_work_of(thread);
  }
  if (std::exchange(loose_writes.has_changes, false)) presume_all(kLooseKey, spared);
  note_cut();
  records.flush(kNoKey, Then::kEnds);
  for (const ThreadIndex thread : loose_writes.listed()) {
    tracked_writers.all[thread].line_count = 0;
    tracked_writers.all[thread].turn = Writer::kNotLoose;
  }
  loose_writes.writer_count = 0;
  loose_writes.is_wanted = false;
  ++loose_writes.cuts;
  open_regions.ended.notify();
  return true;
}

void ask_for_cut() {
  loose_writes.is_wanted = true;
  for (const ThreadIndex thread : loose_writes.listed()) {
    if (tracked_writers.all[thread].turn == Writer::kOwners) nudge(thread);
  }
}

}  // namespace nv::commit

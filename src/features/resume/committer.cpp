#include "features/resume/committer.h"

#include <memory>
#include <utility>

#include "commit/gaps.h"
#include "features/resume/identity/inputs.h"
#include "features/resume/identity/library_copy.h"
#include "features/resume/identity/store_label.h"
#include "features/resume/image/image.h"
#include "features/resume/job.h"
#include "features/resume/kept/keeping.h"
#include "features/resume/loading/loader.h"
#include "features/resume/pacer.h"
#include "features/resume/requests.h"
#include "features/resume/saving/huge_pages.h"
#include "features/resume/signals.h"
#include "features/resume/threads/pause.h"
#include "features/resume/undo/changed_files.h"
#include "features/resume/undo/mapping_watch.h"
#include "features/resume/undo/recording.h"
#include "features/resume/undo/syncing.h"
#include "process/life/children.h"
#include "process/life/death.h"
#include "process/life/supervisor.h"
#include "process/process.h"

namespace nv::resume {
namespace {

using config::Counter;

constexpr process::Ending kStopped{process::Ending::kAbandon, kStoppedStatus};
constexpr Duration kTick = 100ms;
constexpr Duration kFirstPatience = 100ms;
constexpr Duration kLongestPatience = 10s;
// Less than schedulers usually leave between their warning and their kill.
constexpr Duration kStopPatience = 10s;

enum class Progress : uint8_t { kNone, kSnapshot, kCommit };

struct Committer {
  Pages* pages = nullptr;
  os::Event wanted;
  std::atomic<Progress> progress{Progress::kNone};
  std::atomic<bool> is_unwanted{false};
  std::atomic<bool> should_stop{false};
  os::Lock commit_lock;
  os::Lock files_lock;  // Held while files may be made in the store or the replica.
  Duration counted_cpu_time{};
  Duration patience = kFirstPatience;
  size_t summing_allowance = 0;
  CommitPacer pacer;
  std::optional<Duration> last_snapshot;  // Unless an attempt has failed since.
  bool has_warned_of_loss = false;
  os::Event progress_made;

  // The main thread waits for `progress_made` during the first snapshot, and so may be waiting when it is
  // back.
  void begin_run() {
    std::construct_at(&wanted);
    progress = Progress::kNone;
    is_unwanted = should_stop = false;
    commit_lock.reset();
    files_lock.reset();
    counted_cpu_time = 0ns;
    patience = kFirstPatience;
    summing_allowance = 0;
    last_snapshot.reset();
  }
};
NV_SHARED_STATE(Committer, committer, /*fork=*/os::kKept, /*resume=*/&Committer::begin_run);

void announce(Progress reached) {
  committer.progress = std::max(committer.progress.load(), reached);
  committer.progress_made.notify();
}

Duration cpu_time() { return os::read_clock(CLOCK_THREAD_CPUTIME_ID); }

int processor_count() {
  std::array<uint64_t, 128> allowed{};
  os::sys(SYS_sched_getaffinity, 0, sizeof allowed, allowed.data());
  int count = 0;
  for (const uint64_t word : allowed) count += std::popcount(word);
  return std::max(count, 1);
}

bool has_live_children() { return job.has_spawned && process::has_children(); }

// The log has only the map. A short one makes resuming quick.
void truncate_if_long() {
  store::Store& store = committer.pages->store();
  const size_t limit = std::max(committer.pages->tally().stored * kPageSize / 128, 4 * kMiB);
  if (store.log().size() < settings->log_size.value_or(limit)) return;
  if (store.has_replica()) committer.files_lock.lock();
  if (store::Error error; !store.truncate(error)) block(error.message);
  if (store.has_replica()) committer.files_lock.unlock();
}

bool sync_store_files() {
  long result = sync_library();
  if (result == 0) aside(Copies::kDropped, [&] { result = sync_path(label_path(), SYS_fsync); });
  if (result == 0) result = sync_undo_directory();
  if (result != 0) block(os::Text::of("cannot sync ", settings->store, ": ", os::Errno{result}));
  return result == 0;
}

// A replica that has missed a commit would need records that are about to go.
void tend_mirror() {
  const store::Store& store = committer.pages->store();
  if (!store.has_replica() || (store.mirrors().both_in_step() && UndoLog::is_mirrored())) return;
  const os::Locked locked(committer.files_lock);
  const Recording recording;
  aside(Copies::kDropped, drop_mirror);
  if (store.mirrors().both_in_step()) UndoLog::mirror_all();
}

// The main thread's counters have no other writer for these.
void count_commit(Duration paused) {
  config::Counters& counters = process::thread_table[process::kMainThread].counters;
  counters.add(Counter::kCommits);
  counters.add(Counter::kLogNs, paused.count());
  const Duration before = std::exchange(committer.counted_cpu_time, cpu_time());
  counters.add(Counter::kFlusherNs, (committer.counted_cpu_time - before).count());
}

void count_pages() {
  config::Counters& counters = process::thread_table[process::kMainThread].counters;
  counters.add(Counter::kLogPages, committer.pages->tally().changed);
  counters.add(Counter::kLogBytes, committer.pages->tally().bytes);
}

template <class Work>
void with_files(Work work) {
  const os::Locked locked(committer.files_lock);
  work();
}

bool make_durable(Duration paused) {
  if ((committer.progress != Progress::kCommit && !sync_store_files()) || !sync_changes(job.epoch - 1))
    return false;
  with_files(keep_undo_log);
  if (store::Error error; !committer.pages->commit(job.epoch, error)) return block(error.message), false;
  count_pages();
  job.durable_epoch = job.epoch;
  publish_commit(
      {paused, committer.pages->tally().changed * kPageSize, committer.pages->tally().stored * kPageSize});
  tend_mirror();
  retire_changes(job.epoch - 1);
  with_files([] { keep_commit(*committer.pages); });
  return true;
}

// After the last one, the job does not run again, so whatever then changes its files is somebody else.
bool snapshot_if_possible(const Pause& pause, bool is_last) {
  if (pause.has_timed_out() && committer.patience == kLongestPatience)
    report_obstacle(os::Text::of("a thread that stays in a system call"));
  committer.patience =
      pause.has_timed_out() ? std::min(2 * committer.patience, kLongestPatience) : kFirstPatience;
  if (!pause.complete() || has_live_children() || may_be_ending()) return false;
  const Duration start = os::now();
  look_for_other_writers();
  refresh_inputs();
  if (is_last) job.lease = 0ns;
  if (!take_snapshot(*committer.pages)) return false;
  clear_obstacle();
  count_commit(os::now() - start);
  return true;
}

// Large inputs are summed once the job has run for a hundred times as long as that takes.
void sum_what_is_affordable(Duration waited) {
  constexpr size_t kLeastAllowance = 8 * kMiB;
  constexpr Duration kTimePerByte = 32ns;
  committer.summing_allowance += waited / kTimePerByte;
  committer.summing_allowance -=
      std::min(committer.summing_allowance, sum_inputs(committer.summing_allowance + kLeastAllowance));
}

void look_ahead() {
  const auto is_unwanted = [] { return committer.is_unwanted || committer.should_stop || may_be_ending(); };
  if (Tracker::wants_pause(resident_pages() * kPageSize)) {
    const Pause for_watchers(kFirstPatience, committer.is_unwanted);
  }
  committer.pages->saver().look_ahead(is_unwanted);
}

// `previous` is the time of the snapshot that a crash would have gone back to until now.
void warn_if_disk_is_slow(Duration previous, Duration length) {
  const Duration lost = os::now() - previous;
  if (settings->interval || lost <= kLongestLoss || length < kLongestLoss / 4 ||
      std::exchange(committer.has_warned_of_loss, true))
    return;
  os::warn("the disk of ", settings->store, " cannot keep up with the job: a commit of ",
           committer.pages->tally().bytes / kMiB, " MiB took ", length / 1s, " s, so a crash can lose ",
           lost / 1s, " s of work");
}

void commit_in_passing() {
  const os::Locked locked(committer.commit_lock);
  Attempt attempt;
  const Duration start = os::now();
  const Duration waited = committer.pacer.begin(start);
  const std::optional<Duration> previous = std::exchange(committer.last_snapshot, std::nullopt);
  if (job.is_blocked || has_live_children() || may_be_ending()) return;
  const OpenLease lease;
  if (committer.progress == Progress::kCommit) sum_what_is_affordable(waited);
  const Duration cpu_before = cpu_time();
  look_ahead();
  const Duration snapshot_at = os::now();
  const bool is_taken = snapshot_if_possible(Pause(committer.patience, committer.is_unwanted), false);
  const Duration paused = os::now() - snapshot_at;
  announce(Progress::kSnapshot);
  committer.pages->saver().write_copies();
  const bool is_made = is_taken && make_durable(paused);
  const Duration length = os::now() - start;
  if (is_made) {
    attempt.succeed();
    commit::end_gap(snapshot_at);
    announce(Progress::kCommit);
    if (previous) warn_if_disk_is_slow(*previous, length);
    committer.last_snapshot = snapshot_at;
    truncate_if_long();
  }
  const CommitPacer::Times times{paused, paused + (cpu_time() - cpu_before) / processor_count(), length};
  committer.pacer.end(os::now(), times);
  if (is_made) committer.pacer.measure(snapshot_at, times, committer.pages->tally(), resident_pages());
}

// The job stays paused, so that nothing is left to roll back.
[[noreturn]] void commit_and_stop() {
  const auto end = [] {
    process::wake_supervisor();
    os::sleep_for_ever();
  };
  const OpenLease lease;
  // A script's earlier steps will write their outputs again, and only a checksum can show them to be the
  // same.
  committer.summing_allowance += 512 * kMiB;
  sum_what_is_affordable(committer.pacer.begin(os::now()));
  for (const Duration deadline = os::now() + kStopPatience; !job.is_blocked && os::now() < deadline;
       os::sleep_for(10ms)) {
    if (has_live_children()) continue;
    const os::Locked locked(committer.commit_lock);
    Attempt attempt;
    const Duration start = os::now();
    const Pause pause(committer.patience, committer.is_unwanted);
    if (!snapshot_if_possible(pause, true)) continue;
    committer.pages->saver().write_copies();
    if (!make_durable(os::now() - start)) continue;
    attempt.succeed();
    process::ask_for_end(kStopped);
    end();
  }
  // One that is exiting has its own status.
  if (!process::program_is_exiting()) stop_without_commit();
  end();
  __builtin_unreachable();
}

Duration time_until_due() { return committer.pacer.time_until_due(os::now(), resident_pages()); }

void do_chores() {
  process::follow_credentials();
  report_quiet_block();
  tend_lease();
  seal_resting_files();
  look_for_other_writers();
  look_for_other_mappings();
}

[[noreturn]] void run_committer() {
  load_backlog(*committer.pages, [] {
    do_chores();
    return committer.should_stop || is_commit_asked() || time_until_due() <= 0ns;
  });
  with_files([] { adopt_kept_commits(*committer.pages); });
  if (committer.progress == Progress::kNone) commit_in_passing();
  // If that could not be made, there is nothing to wait for.
  announce(Progress::kCommit);
  for (;;) {
    const uint32_t ticket = committer.wanted.ticket();
    do_chores();
    if (committer.should_stop) commit_and_stop();
    committer.pacer.keep_informed(os::now(), resident_pages(),
                                  [] { return committer.pages->saver().estimate_rewritten(); });
    if (is_commit_asked()) {
      commit_in_passing();
    } else if (time_until_due() <= 0ns) {
      const Duration start = os::now();
      commit_in_passing();
      // However short the interval, the job gets as long to run.
      os::sleep_for(std::min<Duration>(os::now() - start, kTick));
    }
    committer.files_lock.lock();
    const bool is_rebuilding = committer.pages->tend();
    committer.files_lock.unlock();
    if (!make_huge_pages() && !is_rebuilding)
      committer.wanted.wait(ticket, std::clamp<Duration>(time_until_due(), 0ns, kTick));
  }
}

}  // namespace

// The thread that waits is in the program's own context, where it can pause.
void start_committer(Pages& pages, bool commits_at_once) {
  committer.pages = &pages;
  committer.pacer.start(settings->interval, os::now());
  if (!commits_at_once) announce(Progress::kCommit);
  if (commits_at_once) committer.patience = kLongestPatience;
  pages.start();
  process::in_runtime([] { process::start_background_thread(run_committer); });
  committer.progress_made.wait_until([] { return committer.progress != Progress::kNone; });
}

void await_first_commit() {
  if (committer.progress == Progress::kCommit) return;
  const process::Blocked blocked;
  committer.progress_made.wait_until([] { return committer.progress == Progress::kCommit; });
}

void wake_committer() { committer.wanted.notify(); }

void ask_to_stop() {
  committer.should_stop = true;
  committer.wanted.notify();
}

bool is_stopping() { return committer.should_stop; }

NoCommit::NoCommit() {
  const process::Blocked blocked;
  do {
    committer.is_unwanted = true;
  } while (!committer.commit_lock.try_lock_for(1ms));
  committer.is_unwanted = false;
}

NoCommit::~NoCommit() { committer.commit_lock.unlock(); }

void retire_committer() { committer.files_lock.lock(); }

}  // namespace nv::resume

#include "commit/keeper.h"

#include "commit/group_commit.h"
#include "commit/state.h"

namespace nv::commit {

constinit os::Lock maintenance_lock;

namespace {

// Syncing, or committing, takes about one part in this many of the time.
constexpr int kBudget = 20;
constexpr Duration kShortestSyncInterval = 50ms;
constexpr Duration kShortestCommitInterval = 250ms;
constexpr Duration kLongestInterval = 10s;
// Threads make no system call to say that the log is filling, so the keeper looks this often while it is.
constexpr Duration kBusyTick = 5ms;
constexpr Duration kIdleTick = 100ms;

struct Keeper {
  os::Event wanted;
  os::Event truncated;
  // Records that wait for open regions cannot go, so after a truncation that left many the next one waits.
  std::atomic<size_t> stuck_size{0};
  std::atomic<bool> failure_reported{false};
  std::atomic<Duration> cpu_time{};
  config::Counters counters;
};
constinit Keeper keeper;

size_t limit() { return options.settings->log_size; }

bool should_truncate() {
  const size_t stuck = process::acquires_wanted != 0 ? keeper.stuck_size.load() : 0;
  return redo_log().error() == 0 && redo_log().size() >= std::max(limit(), stuck + stuck / 2);
}

void truncate() {
  store::LogWriter& log = redo_log();
  if (log.sync(log.tail()) != 0) return;
  const store::Lsn end = log.durable();
  const os::Locked locked(maintenance_lock);
  if (store::Error error; !the_store->truncate(error)) {
    keeper.failure_reported = true;
    os::warn(error.message, "; nothing more will be committed");
    log.fail(-error.code);
  }
  keeper.stuck_size = end > log.head() ? end - log.head() : 0;
  keeper.counters.add(Counter::kTruncations);
}

// Returns the time until it is due again.
Duration make_durable(Duration shortest) {
  const Duration start = os::now();
  if (policy == Policy::kShared) {
    // Threads that were held back get as long to run before a waiter's next attempt.
    if (!try_group_commit(keeper.counters)) os::sleep_for(std::min<Duration>(os::now() - start, 10ms));
  } else {
    redo_log().sync(redo_log().tail());
  }
  return options.settings->interval.value_or(
      std::clamp(kBudget * (os::now() - start), shortest, kLongestInterval));
}

[[noreturn]] void keep() {
  store::LogWriter& log = redo_log();
  const Duration shortest = policy == Policy::kShared ? kShortestCommitInterval : kShortestSyncInterval;
  if (const long result = log.on_pmem() && policy == Policy::kShared ? log.map() : 0; result != 0)
    log.fail(result);
  Duration due = os::now() + options.settings->interval.value_or(shortest);
  Duration tick = kBusyTick;
  for (store::Lsn seen;;) {
    const uint32_t ticket = keeper.wanted.ticket();
    process::follow_credentials();
    if (log.tail().bytes > store::kSegmentSize / 4 && limit() != config::kUnlimited) {
      log.reserve(std::min(2 * limit() + 3 * store::kSegmentSize, log.size() + 256 * kMiB));
    }
    if (os::now() >= due || group_commit_wanted()) {
      const Duration interval = make_durable(shortest);
      due = os::now() + interval;
    }
    if (should_truncate()) truncate();
    keeper.truncated.notify();
    if (!options.settings->stats.empty()) keeper.cpu_time = os::read_clock(CLOCK_THREAD_CPUTIME_ID);
    report_log_failure();
    tick = std::exchange(seen, log.tail()) != log.tail() ? kBusyTick : std::min(2 * tick, kIdleTick);
    if (should_truncate() || group_commit_wanted()) continue;
    keeper.wanted.wait(ticket, std::clamp<Duration>(due - os::now(), 0ns, tick));
  }
}

}  // namespace

void start_keeper() {
  std::construct_at(&keeper);
  maintenance_lock.reset();
  process::start_background_thread(keep);
}

void wake_keeper() { keeper.wanted.notify(); }

void add_keepers_counters(config::Counters& total) {
  total.add(keeper.counters);
  total.add(Counter::kKeeperNs, keeper.cpu_time.load().count());
  total.add(Counter::kSyncs, redo_log().syncs());
}

void wait_for_log_space() {
  const auto has_space = [] { return redo_log().size() < 2 * limit() || !should_truncate(); };
  if (has_space()) return;
  const Timed timed;
  wake_keeper();
  wait_at_safepoint(keeper.truncated, has_space, os::kForever);
}

void report_log_failure() {
  const long error = redo_log().error();
  if (error == 0 || keeper.failure_reported.exchange(true)) return;
  os::warn("cannot write ", the_store->directory().path(), "/", store::kLogFile, ": ", os::Errno{error},
           "; nothing more will be committed");
}

}  // namespace nv::commit

#include "commit/flusher.h"

#include "commit/regions/regions.h"
#include "commit/regions/watch.h"
#include "commit/source.h"
#include "commit/working_copy.h"
#include "process/keys.h"
#include "snapshot/scheduler.h"

namespace nv::commit {

namespace {

// Syncing, or committing, takes about one part in this many of the time.
constexpr int kBudget = 20;
constexpr Duration kLongestInterval = 10s;
// Threads make no system call to say that the log is filling, so the flusher looks this often while it is.
constexpr Duration kBusyTick = 5ms;
constexpr Duration kIdleTick = 100ms;
constexpr size_t kLongestGrace = kGiB;
constexpr size_t kLargestReserve = 256 * kMiB;

struct Flusher {
  os::Lock maintenance_lock;
  os::Event wanted;
  os::Event truncated;
  // Records that wait for open regions cannot go, so after a truncation that left many the next one waits.
  std::atomic<size_t> stuck_size{0};
  std::atomic<bool> pinned{false};
  std::atomic<size_t> grace{0};
  os::Lock report_lock;
  std::atomic<bool> failure_reported{false};
  std::atomic<pid_t> id{0};
  snapshot::Scheduler scheduler;
  config::Counters counters;
};
NV_SHARED_STATE(Flusher, flusher, /*fork=*/os::kReset, /*resume=*/os::kKept);

// A reader such as a backup gets time, but cannot make the log grow without bound.
bool should_truncate() {
  const size_t stuck = process::acquires_wanted != 0 ? flusher.stuck_size.load() : 0;
  const size_t size = redo_log().size();
  return redo_log().error() == 0 && size >= std::max(log_limit, stuck + stuck / 2) &&
         (!flusher.pinned || size >= log_limit + flusher.grace);
}

void look_for_readers() {
  flusher.pinned = redo_log().size() >= log_limit && the_store->is_pinned();
  if (flusher.pinned)
    flusher.grace =
        std::min({kLongestGrace, the_store->directory().free_space() / 4, log_mapping().size() / 4});
}

void truncate() {
  store::LogWriter& log = redo_log();
  if (log.sync() != 0) return;
  const store::Lsn end = log.settled();
  const os::Locked locked(maintenance_lock());
  if (store::Error error; !the_store->truncate(error)) {
    explained(error);
    fail_store(error);
  }
  flusher.stuck_size = end > log.head() ? end - log.head() : 0;
  flusher.counters.add(Counter::kTruncations);
}

// Returns whether there is more to do at once.
bool tend_store() {
  if (!the_store->needs_tending()) return false;
  const os::Locked locked(maintenance_lock());
  return the_store->tend();
}

// Threads that log for themselves should find room there.
void reserve_log() {
  store::LogWriter& log = redo_log();
  if (log.tail().bytes <= store::kLogSegmentSize / 4 || log_limit == config::kUnlimited) return;
  // Reserving memory takes as long as writing it.
  const size_t least_reserve = the_store->directory().is_in_memory() ? 4 * kMiB : kLargestReserve;
  log.reserve(std::min(2 * log_limit + 3 * store::kLogSegmentSize,
                       log.size() + std::clamp(log.size(), least_reserve, kLargestReserve)));
}

void make_durable() {
  const Duration start = os::now();
  if (!page_policy->make_durable(flusher.counters, flusher.scheduler))
    return flusher.scheduler.put_off_until(os::now() + kIdleTick);
  const Duration end = os::now();
  snapshot::Scheduler& scheduler = flusher.scheduler;
  scheduler.put_off_until(start_of_interval(start, end) + scheduler.interval_for(end - start));
}

[[noreturn]] void run_flusher() {
  flusher.id = static_cast<pid_t>(os::sys(SYS_gettid));
  process::open_every_key();
  store::LogWriter& log = redo_log();
  const Duration shortest = page_policy->start_flushing();
  flusher.scheduler.start({.parts = kBudget,
                           .shortest = shortest,
                           .longest = kLongestInterval,
                           .interval = options.settings->interval},
                          os::now());
  Duration tick = kBusyTick;
  for (store::Lsn seen;;) {
    const uint32_t ticket = flusher.wanted.ticket();
    process::follow_credentials();
    if (page_policy->logs_releases) reserve_log();
    keep_watch();
    renew_looks();
    if (flusher.scheduler.time_until_due(os::now()) <= 0ns || page_policy->is_commit_wanted()) make_durable();
    bool is_awaited = false;
    for (Observer* observer : observers) is_awaited |= observer->tend(flusher.counters);
    look_for_readers();
    if (should_truncate()) truncate();
    flusher.truncated.notify();
    const bool is_rebuilding = tend_store();
    const bool is_loading = read_ahead();
    report_log_failure();
    tick = std::exchange(seen, log.tail()) != log.tail() ? kBusyTick : std::min(2 * tick, kIdleTick);
    if (is_awaited) tick = kBusyTick;
    if (is_rebuilding || is_loading || should_truncate() || page_policy->is_commit_wanted()) continue;
    flusher.wanted.wait(ticket, std::clamp<Duration>(flusher.scheduler.time_until_due(os::now()), 0ns, tick));
  }
}

}  // namespace

os::Lock& maintenance_lock() { return flusher.maintenance_lock; }

void start_flusher() {
  start_watch();
  process::start_background_thread(run_flusher);
}

// The user's interval bounds what a crash loses, so the commit's own time is part of it. One that overruns
// still leaves the program a pause.
Duration start_of_interval(Duration start, Duration end) {
  const std::optional<Duration> interval = options.settings->interval;
  return interval ? std::max(start, end - *interval * 9 / 10) : end;
}

void wake_flusher() { flusher.wanted.notify(); }

void add_flushers_counters(config::Counters& total) {
  total.add(flusher.counters);
  // The id of a thread's precise CPU clock, as pthread_getcpuclockid makes it.
  if (flusher.id != 0)
    total.add(Counter::kFlusherNs,
              os::read_clock(static_cast<clockid_t>(~static_cast<unsigned>(flusher.id) << 3 | 6)).count());
  total.add(Counter::kRepairs, the_store->mirrors().repairs());
  total.add(Counter::kSyncs, redo_log().syncs());
}

void wait_for_log_space() {
  const auto has_space = [] { return redo_log().size() < 2 * log_limit || !should_truncate(); };
  if (has_space()) return;
  const Timed timed;
  wake_flusher();
  wait_at_safepoint(flusher.truncated, has_space, os::kForever);
}

// Whoever sees the failure may end the program, and must first wait for its cause to be printed. The lock's
// holder may have been killed.
void fail_store(const store::Error& error) {
  const bool has_lock = flusher.report_lock.try_lock_for(5s);
  redo_log().fail(-error.code);
  if (!flusher.failure_reported) os::warn(error.message, "; nothing more will be committed");
  flusher.failure_reported = true;
  if (has_lock) flusher.report_lock.unlock();
}

const os::Text& explained(store::Error& error) {
  const os::Text& path =
      sourcing.source != nullptr ? store_path() : the_store->mirrors().lead().directory.path();
  observers.notify(&Observer::explain, path.c_str(), error);
  return error.message;
}

void report_log_failure() {
  if (redo_log().error() == 0 || flusher.failure_reported) return;
  store::Error error;
  if (the_store->mirrors().check_locks(error))
    the_store->directory().check(redo_log().error(), "write", store::FileId::kLog, error);
  fail_store(error);
}

}  // namespace nv::commit

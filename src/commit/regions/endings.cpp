#include "commit/regions/endings.h"

#include "commit/flusher.h"
#include "commit/regions/abandoned.h"
#include "commit/regions/regions.h"
#include "commit/regions/watch.h"
#include "commit/segments/segments.h"
#include "commit/source.h"
#include "commit/succession/heir.h"
#include "os/files/background_close.h"
#include "process/calls/seccomp.h"
#include "process/life/unwinding.h"
#include "process/standstill.h"

namespace nv::commit {
namespace {

using process::Thread;

// Without the library the program would be gone at once, so a region that never ends must not keep it.
constexpr Duration kPatienceForNames = 5s;
constexpr Duration kPatienceForHeap = 1s;
constexpr Duration kClosingSpell = 50ms;

// The last commit, as the program exits or is replaced, keeps every region that it has finished.
struct LastCommit {
  // The calling thread is in a region that may have written, and that is left open.
  bool cuts_region_short = false;
  // 0 if all finished work will be recovered. Otherwise -EBUSY or the log's error, and `cause` says why.
  long error = 0;
  os::Text cause;

  bool is_clean() const { return !cuts_region_short && error == 0; }
  // Makes the log durable, or notes why it cannot.
  void sync() {
    if (const long result = redo_log().sync(); result != 0) note_failure(result);
  }
  void note_failure(long log_error) {
    report_log_failure();
    error = log_error;
    cause = os::Text::of("the store has failed: ", os::Errno{log_error});
  }
};
NV_SHARED_STATE(LastCommit, at_exit, /*fork=*/os::kKept, /*resume=*/os::kKept);

bool is_in_the_way(const Thread& thread) { return page_policy->is_in_the_way(thread); }

bool is_worth_waiting_for(const Thread& thread) { return &thread != self.thread && is_in_the_way(thread); }

bool would_waiting_help() {
  return !page_policy->is_waiting_hopeless() &&
         std::ranges::any_of(process::all_threads(), is_worth_waiting_for);
}

void wait_for_regions() {
  const process::Blocked blocked;
  const Duration deadline = os::now() + kClosingSpell;
  for (Duration pause = 20us; would_waiting_help() && os::now() < deadline;
       pause = std::min<Duration>(2 * pause, 1ms))
    os::sleep_for(pause);
}

void stop_between_regions(std::optional<process::WorldStop>& stop) {
  const Duration deadline = os::now() + (options.has_names ? kPatienceForNames : kPatienceForHeap);
  process::Standstill standstill;
  set_holding_back(Hold::kForLastCommit, true);
  // Such a thread ends its region as it goes on after a stop.
  if (std::ranges::any_of(process::all_threads(), has_ended_unawares))
    const process::WorldStop nudge(process::Caller::kProgramThread);
  for (bool is_hopeless = false; !stop;) {
    const Duration start = os::now();
    page_policy->keep_waiting(kLongQuiet);
    wait_for_regions();
    is_hopeless = os::now() >= deadline || (would_waiting_help() && standstill.after_vain_spell(start));
    if (!is_hopeless && would_waiting_help()) continue;
    stop.emplace(process::Caller::kProgramThread);
    if (!is_hopeless && would_waiting_help()) stop.reset();
  }
  set_holding_back(Hold::kForLastCommit, false);
}

// Waits a few seconds at most for the open regions that are in the way. It returns with the world stopped, so
// that nothing more is finished. Unless the result is clean, what can be kept is durable.
LastCommit make_last_commit(std::optional<process::WorldStop>& stop) {
  const Then then = what_release_does();
  page_policy->release(kNoKey,
                       then == Then::kStaysOpen && page_policy->is_region_empty() ? Then::kEnds : then);
  stop_between_regions(stop);
  // Nothing more can happen, so whoever has been quiet for the last spell will stay so.
  page_policy->keep_waiting(kClosingSpell * 3 / 4);
  LastCommit last;
  last.cuts_region_short = page_policy->awaits(*self.thread);
  page_policy->commit_stopped_world();

  const std::span threads = process::all_threads();
  if (has_abandoned_update()) {
    last.error = -EBUSY;
    describe_abandoned_update(last.cause);
  } else if (const auto obstacle = std::ranges::find_if(threads, is_in_the_way); obstacle != threads.end()) {
    last.error = -EBUSY;
    describe_region_of(*obstacle, last.cause.add(page_policy->why_in_the_way(), ", and "));
  } else if (last.cuts_region_short && page_policy->may_hold_earlier_writes()) {
    last.error = -EBUSY;
    last.cause.add("what it wrote before its open region cannot be kept without that region, and ");
    describe_region_of(*self.thread, last.cause);
  }
  // A clean store is synced as it is closed.
  if (!last.is_clean()) last.sync();
  return last;
}

void set_running(bool running) {
  const os::Locked locked(maintenance_lock());
  if (store::Error error; !the_store->set_running(running, error)) os::warn(error.message);
}

// The log may have secrets that the program has since wiped.
void purge_log() {
  const os::Locked locked(maintenance_lock());
  if (store::Error error; !the_store->purge(error)) fail_store(error);
}

// Nobody will read a temporary store, but the statistics should count what logging the heap takes.
void leave_temporary_store() {
  drop_held_locks();
  page_policy->release(kNoKey, Then::kEnds);
  if (!options.settings->stats.empty()) page_policy->log_finished_work(kSyncPatience);
}

// What the thread's exit promises by ending its region.
Promise promise_of_exit() {
  if (own_region.promise != nullptr) return own_region.promise;
  const bool syncs = options.has_names && syncs_at_unlock();
  return syncs && has_store() && in_region() ? kSyncAtUnlock : nullptr;
}

bool is_amid_update() {
  return options.has_names && has_store() && what_release_does() == Then::kStaysOpen &&
         !page_policy->is_region_empty();
}

// A thread that returns or exits with a lock has chosen where its region ends. A cancelled one has not.
void refuse_cancelled_region() {
  if (!process::was_cancelled()) return;
  os::Text region;
  describe_region_of(*self.thread, region);
  os::fatal("a thread was cancelled in the middle of an update, and no clean-up handler ended its region: ",
            region, ". The program ends here, and the store keeps the state from before the region");
}

void report_cutting_short(const char* call) {
  os::Text region;
  describe_region_of(*self.thread, region);
  os::warn(call, " inside a region loses all of that region, as a crash would: ", region);
}

// Ends the thread's region, and gives back what it has freed. A joiner acquires its handle, the thread
// pointer.
void wind_up() {
  drop_held_locks();
  planned_policy().drop_savepoints();
  do {
    if (has_releases()) page_policy->release(address_of(__builtin_thread_pointer()), Then::kEnds);
  } while (observers.any(&Observer::thread_exiting));
}

void leave_store(std::optional<process::WorldStop>& stop) {
  // Giving memory back would change the store under a child that may take it over.
  if (what_release_does() == Then::kEnds && !has_forked_heir()) wind_up();
  at_exit = make_last_commit(stop);
  if (at_exit.cuts_region_short) report_cutting_short("an exit");
}

// The program's parent need not wait while the disk takes the blocks back. A filter might kill for the calls.
void abandon_large_files() {
  constexpr long kLarge = 16 * kMiB;
  if (the_store->directory().is_in_memory() || process::has_filter()) return;
  const store::Mirror& mirror = the_store->mirrors().lead();
  for (const os::File* file : {&mirror.log, &mirror.image.file(store::kHeapArea, false)}) {
    if (file->size() >= kLarge) os::hold_for_background_close(*file);
  }
}

void close_store() {
  if (options.temporary) return abandon_large_files();
  report_log_failure();
  maintenance_lock().lock();
  if (redo_log().error() != 0) at_exit.note_failure(redo_log().error());
  if (store::Error error; at_exit.is_clean() && !the_store->finish(error)) {
    at_exit.error = -error.code;
    at_exit.cause = explained(error);
  }
}

}  // namespace

void end_thread() {
  // The locks that it leaves behind know their owner by its id.
  process::self.is_reusable &= !in_region();
  const bool has_written = is_amid_update();
  const bool is_abandoned = has_written && abandon_update();
  if (has_written && !is_abandoned) refuse_cancelled_region();
  const Promise promise = is_abandoned ? nullptr : promise_of_exit();
  leave_segments(true);
  wind_up();
  acknowledge(promise);
  page_policy->thread_ended();
}

// The exec may fail, so the store is marked as clean, and stays open.
long leave_by_exec(std::optional<process::WorldStop>& stop) {
  observers.notify(&Observer::leaving, true);
  if (!has_log() || options.temporary) return 0;
  LastCommit last = make_last_commit(stop);
  if (last.is_clean()) last.sync();
  if (last.error != 0 && options.has_names) {
    os::warn("exec is refused, because it would lose work that the program had finished: ", last.cause);
    return last.error;
  }
  if (last.cuts_region_short) report_cutting_short("exec");
  if (!last.is_clean()) return 0;
  purge_log();
  set_running(false);
  return 0;
}

void stay_after_exec() {
  if (has_log() && !options.temporary) set_running(true);
}

void leave_by_exit(std::optional<process::WorldStop>& stop) {
  if (has_store()) end_empty_region();
  observers.notify(&Observer::leaving, false);
  if (!has_log()) return;
  options.temporary ? leave_temporary_store() : leave_store(stop);
  redo_log().stop();
}

int finish_exit(int status) {
  if (has_log()) close_store();
  const bool has_lost = has_store() && !options.temporary && at_exit.error != 0;
  if (has_lost) os::warn("the store may lack work that the program had finished: ", at_exit.cause);
  observers.notify(&Observer::program_exited);
  return has_lost ? failing_status(status) : status;
}

// The parent sees only the lowest byte.
int failing_status(int status) { return options.has_names && static_cast<uint8_t>(status) == 0 ? 1 : status; }

bool has_lost_last_writes() { return at_exit.error != 0 || redo_log().error() != 0; }

}  // namespace nv::commit

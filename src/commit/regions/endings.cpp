#include "commit/regions/endings.h"

#include "commit/flusher.h"
#include "commit/regions/abandoned.h"
#include "commit/regions/acknowledge.h"
#include "commit/regions/last_commit.h"
#include "commit/regions/regions.h"
#include "commit/regions/watch.h"
#include "commit/segments/segments.h"
#include "commit/succession/heir.h"
#include "process/life/unwinding.h"

namespace nv::commit {
namespace {

NV_SHARED_STATE(LastCommit, at_exit, /*fork=*/os::kKept, /*resume=*/os::kKept);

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

void close_store() {
  if (options.temporary) return;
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
  if (!has_store() || options.temporary) return 0;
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
  if (has_store() && !options.temporary) set_running(true);
}

void leave_by_exit(std::optional<process::WorldStop>& stop) {
  if (has_store()) end_empty_region();
  observers.notify(&Observer::leaving, false);
  if (!has_store()) return;
  options.temporary ? leave_temporary_store() : leave_store(stop);
  redo_log().stop();
}

int finish_exit(int status) {
  if (has_store()) close_store();
  const bool has_lost = has_store() && !options.temporary && at_exit.error != 0;
  if (has_lost) os::warn("the store may lack work that the program had finished: ", at_exit.cause);
  observers.notify(&Observer::program_exited);
  return has_lost ? failing_status(status) : status;
}

// The parent sees only the lowest byte.
int failing_status(int status) { return options.has_names && static_cast<uint8_t>(status) == 0 ? 1 : status; }

bool has_lost_last_writes() { return at_exit.error != 0 || redo_log().error() != 0; }

}  // namespace nv::commit

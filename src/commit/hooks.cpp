// What this layer does as the program starts threads, makes system calls, forks and exits.
#include "commit/channels/channels.h"
#include "commit/flusher.h"
#include "commit/regions/endings.h"
#include "commit/regions/lock_proxies.h"
#include "commit/regions/regions.h"
#include "commit/segments/segment_access.h"
#include "commit/succession/heir.h"
#include "commit/working_copy.h"

namespace nv::commit {
namespace {

class Hooks final : public process::Observer {
  void thread_spawning(process::ThreadIndex child) override { page_policy->thread_spawning(child); }

  void thread_started(bool reused) override {
    start_holding_locks();
    planned_policy().thread_started(reused);
    watch_unlocks();
    if (!reused) observers.notify(&commit::Observer::thread_started);
  }

  void thread_exiting() override { end_thread(); }

  void release(const process::Call& call) override {
    if (!write_observers.any(&WriteObserver::releases_for_call)) page_policy->release_for_call(call);
  }

  void acquire(const process::Call& call, long result) override { acquire_from_channels(call, result); }

  void acquire_signal(const siginfo_t& signal) override { acquire_from_signal(signal); }

  void joining_channels(const process::Call& call) override { note_joining(call); }

  void before_sleep() override {
    if (held->credit_count != 0 && what_release_does() == Then::kEnds && has_releases())
      page_policy->release(kNoKey, Then::kEnds);
  }

  void wake_background_thread() override { wake_flusher(); }

  void resumed() override {
    page_policy->resumed();
    watch_unlocks();
  }

  void follow() override {
    page_policy->follow();
    if (is_last_commit_near() && self.busy == 0) before_sleep();
  }

  void before_fork() override {
    if (!has_store()) return;
    ensure_view();
    make_readable(space);
  }

  void copy_for_fork() override {
    if (has_store()) copy_areas_for_fork();
  }

  void after_fork(bool in_child) override {
    finish_forking_working_copy(in_child);
    if (!in_child) return;
    if (!is_forking_heir()) fold_proxies();
    // The child of a program with names can get no store but its parent's. Any other may get its own, and so
    // may that of one which had yet to open it.
    if (options.has_names && (has_store() || !observers.any(&commit::Observer::opens_store_late)))
      options.policy = &kNoPolicy;
    page_policy = &kNoPolicy;
  }

  long before_exec(std::optional<process::WorldStop>& stop) override { return leave_by_exec(stop); }
  void exec_failed() override { stay_after_exec(); }
  void program_exiting(std::optional<process::WorldStop>& stop) override { leave_by_exit(stop); }
  int program_exited(int status) override { return finish_exit(status); }
};
NV_SHARED_STATE(Hooks, hooks, /*fork=*/os::kKept, /*resume=*/os::kKept);

// This layer's own observers hear of a fork once the child has its segments too.
class ChildHooks final : public process::Observer {
  void after_fork(bool in_child) override {
    if (in_child) observers.notify(&commit::Observer::forked);
  }
};
NV_SHARED_STATE(ChildHooks, child_hooks, /*fork=*/os::kKept, /*resume=*/os::kKept);

}  // namespace

void configure(const Options& planned) {
  options = planned;
  size_space();
  process::observers.add(hooks);
  if (options.has_names) watch_for_heirs();
  add_segment_observer();
  process::observers.add(child_hooks);
  process::configure(zone_owner(), planned.settings->patch);
}

}  // namespace nv::commit

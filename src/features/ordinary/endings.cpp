#include "features/ordinary/endings.h"

#include <unistd.h>

#include <cstdlib>

#include "commit/flusher.h"
#include "commit/regions/endings.h"
#include "commit/state.h"
#include "features/ordinary/commits.h"
#include "features/ordinary/pages.h"
#include "features/ordinary/regions.h"
#include "features/ordinary/tools/tool.h"
#include "runtime/child_handlers.h"
#include "runtime/real_functions.h"
#include "runtime/runtime.h"
#include "runtime/statistics.h"
#include "runtime/store_choice.h"

extern "C" int __register_atfork(void (*)(), void (*)(), void (*)(), void*);  // NOLINT: glibc's

namespace nv::ordinary {
namespace {

using commit::the_store;

struct Endings {
  // The process whose memory this is: a child of vfork must leave it alone. 0 until there is a store.
  std::atomic<long> pid{0};
  std::atomic<Address> leaver{0};  // The thread that has made the last commit.
  std::atomic<Address> daemon{0};  // The thread that is in daemon().
  uint64_t regions_at_fork = 0;
};
NV_SHARED_STATE(Endings, endings, /*fork=*/os::kKept, /*resume=*/os::kKept);

bool has_own_memory() { return endings.pid == os::sys(SYS_getpid); }

void before_fork() {
  const SignalsHeld held;
  begin_turn();
}

void after_fork_in_parent() {
  const SignalsHeld held;
  end_turn();
}

void after_fork_in_child() {
  const SignalsHeld held;
  forget_turns();
  forget_commit();
  abandon_other_regions();
  if (endings.pid == 0) return;
  endings.pid = os::sys(SYS_getpid);
  if (endings.daemon.exchange(0) == own_identity() && !runtime::is_detached())
    return runtime::renew_owners_notes();
  os::close_kept_descriptors();
  runtime::state.leave_parents_store();
  endings.regions_at_fork = count_ended_regions();
  process::in_runtime([] {
    make_room_for_sums();
    for_each_change([](const Group& group) {
      accept(group);
      return true;
    });
  });
}

// Returns whether finished work is lost.
bool leave_as_child() {
  bool has_written = false;
  process::in_runtime([&] {
    make_room_for_sums();
    has_written = !for_each_change([](const Group&) { return false; });
  });
  if (!has_written || endings.leaver.exchange(own_identity()) != 0) return false;
  os::warn(
      "what this forked child wrote to named memory is lost: with ordinary threads, only the child of "
      "daemon() takes the store over");
  return count_ended_regions() != endings.regions_at_fork;
}

// The lock and the turn stay taken, so that no other thread can finish anything more.
bool make_last_commit() {
  commit_lock.lock();
  endings.leaver = own_identity();
  bool is_kept = false;
  on_own_stack([&] {
    store::Error error;
    is_kept = commit_memory(true, error.message) == 0;
    commit::redo_log().stop();
    is_kept = is_kept && the_store->finish(error);
    if (!is_kept) os::warn("the store may lack work that the program had finished: ", error.message);
  });
  return is_kept;
}

// The C library lets a handler call the exit again, and goes on with the remaining ones.
void finish_at_exit(int status, void* /*unused*/) {
  if (const int changed = threads.finish_exit(status); changed != status) exit(changed);
}

// The C library passes the status here too.
void finish_at_quick_exit(void* /*unused*/, int status) {
  if (const int changed = threads.finish_exit(status); changed != status) quick_exit(changed);
}

template <class Handler>
void add_exit_handler(const char* function, Handler handler) {
  if (reinterpret_cast<int (*)(Handler, void*)>(runtime::real_function(function))(handler, nullptr) != 0)
    os::fatal("there is no memory for an exit handler");
}

}  // namespace

void watch_for_endings() {
  add_exit_handler("on_exit", finish_at_exit);
  add_exit_handler("__cxa_at_quick_exit", finish_at_quick_exit);
  __register_atfork(before_fork, after_fork_in_parent, nullptr, nullptr);
  runtime::run_in_children(after_fork_in_child);
}

void note_ownership() { endings.pid = os::sys(SYS_getpid); }

long check_ownership() {
  if (!runtime::state.store_is_ready) return -ENOENT;
  return has_own_memory() && !runtime::is_detached() && endings.leaver != own_identity() ? 0 : -EPERM;
}

// The parent leaves with no last commit, and the child has its descriptors, and with them its locks.
void prepare_daemon() {
  commit_lock.lock();
  endings.daemon = own_identity();
}

void finish_daemon(bool in_child) {
  // The child may have failed after the fork.
  const bool has_forked = endings.daemon.exchange(0) == 0;
  if (!in_child && !has_forked) commit_lock.unlock();
}

int OrdinaryThreads::finish_exit(int status) {
  if (!runtime::state.store_is_ready) runtime::write_statistics();
  if (!runtime::state.store_is_ready || !has_own_memory() || endings.leaver == own_identity()) return status;
  const SignalsHeld held;
  const bool is_kept = runtime::is_detached() ? !leave_as_child() : make_last_commit();
  if (!runtime::is_detached()) runtime::write_statistics();
  process::in_runtime([] { tool->exiting(); });
  return is_kept ? status : commit::failing_status(status);
}

// The exec may fail, so the store is marked as clean, and stays open.
long OrdinaryThreads::leave_by_exec() {
  if (has_own_memory() && runtime::is_detached()) leave_as_child();
  if (check_ownership() != 0) return 0;
  const SignalsHeld held;
  commit_lock.lock();
  long result = 0;
  on_own_stack([&] {
    store::Error error;
    result = commit_memory(true, error.message);
    if (result == 0 && !(the_store->purge(error) && the_store->set_running(false, error)))
      result = -error.code;
    if (result != 0)
      os::warn("exec is refused, because it would lose work that the program had finished: ", error.message);
  });
  if (result == 0) {
    endings.leaver = own_identity();
    return 0;
  }
  end_turn();
  commit_lock.unlock();
  return result;
}

void OrdinaryThreads::stay_after_exec() {
  if (!has_own_memory() || endings.leaver != own_identity()) return;
  const SignalsHeld held;
  endings.leaver = 0;
  if (runtime::is_detached()) return;
  on_own_stack([] {
    if (store::Error error; !the_store->set_running(true, error)) commit::fail_store(error);
  });
  end_turn();
  commit_lock.unlock();
}

}  // namespace nv::ordinary

// How the layers above learn what the program does. For its use of memory, see zone_owner.h and guard.h.
#pragma once

#include <csignal>
#include <ctime>
#include <optional>

#include "os/observers.h"
#include "process/gate/call.h"
#include "process/safepoint.h"

namespace nv::process {

// Unless it says otherwise, an event is told on the thread that it concerns, on a runtime stack, with the
// program's signals deferred. The defaults do nothing.
class Observer {
 public:
  // As the runtime wakes: while the program is still an ordinary process, and once its memory is shared.
  virtual void waking() {}
  virtual void memory_shared() {}

  // In the creator.
  virtual void thread_spawning(ThreadIndex /*child*/) {}
  virtual void spawn_failed(ThreadIndex /*child*/) {}
  // First thing in the child, which a WorldStop does not wait for yet, and then once it does. A reused
  // process still has what its last thread left.
  virtual void thread_started(bool /*reused*/) {}
  virtual void thread_running(bool /*reused*/) {}
  // Before and after the thread's robust mutexes are released. A joiner has not heard of the exit yet.
  virtual void thread_exiting() {}
  virtual void thread_exited() {}

  // Around system calls that can wake another thread, or wait for one; see Interest.
  virtual void release(const Call& /*call*/) {}
  virtual void acquire(const Call& /*call*/, long /*result*/) {}
  // Before the program's handler runs, under the same condition.
  virtual void acquire_signal(const siginfo_t& /*signal*/) {}
  // Before a call that has the kernel move data or waiters from one pipe, socket or futex to another.
  virtual void joining_channels(const Call& /*call*/) {}
  // Before the first system call that may sleep after the thread was interrupted, or the retry of one that
  // was.
  virtual void before_sleep() {}

  // See follow_credentials().
  virtual void wake_background_thread() {}
  // After each WorldStop, before the thread runs any of the program's code.
  virtual void resumed() {}
  // At a safepoint, whenever world_changes has moved.
  virtual void follow() {}

  // A fork, in this order. The third is told while the world is stopped, and the fourth on both sides. In the
  // child, that one still sees the parent's state; forked() follows os::apply_fork_fates().
  virtual bool refuses_fork() { return false; }
  virtual void before_fork() {}
  virtual void copy_for_fork() {}
  virtual void after_fork(bool /*in_child*/) {}
  virtual void forked() {}
  // Around the life of a vfork child, up to its exec. Its system calls bypass the gate.
  virtual void lend_process(bool /*lent*/) {}
  // On the supervisor, when one of the program's children has been waited for.
  virtual void child_reaped(bool /*has_failed*/) {}

  // Returns 0, or the error with which the exec is refused. It may stop the world, which then stays so.
  virtual long before_exec(std::optional<WorldStop>& /*stop*/) { return 0; }
  virtual void exec_failed() {}

  // On the supervisor, for a signal from outside. If it returns true, the program does not get the signal.
  virtual bool takes_signal(int /*signal*/) { return false; }
  // A signal that the program does not handle is about to end it. The thread is in the gate. The observers
  // hear of this in reverse order, so that each can still use those before it.
  virtual void signal_ends_program(bool /*is_fault*/) {}
  // In the thread that dies by a signal for any reason, and takes the program with it.
  virtual void program_dying(int /*signal*/) {}
  // In the thread that exits, while the others still run. This too may stop the world for good.
  virtual void program_exiting(std::optional<WorldStop>& /*stop*/) {}
  // On the supervisor, once they are gone. Returns the status to exit with.
  virtual int program_exited(int status) { return status; }

  // Whether all of the program's state must be of kinds that a snapshot can bring back.
  virtual bool snapshots_process() { return false; }
  // May serve a futex call on a priority-inheriting lock in the kernel's place.
  virtual bool serves_inheriting_lock(Call& /*call*/, long& /*result*/) { return false; }
  // Turns a time that the program has read from the clock into the kernel's.
  virtual void to_kernel_time(clockid_t /*clock*/, timespec& /*time*/) {}

 protected:
  ~Observer() = default;
};

// Add one before the first thread starts. A forked child and a resumed process keep them.
NV_EXTERN os::Observers<Observer> observers;

}  // namespace nv::process

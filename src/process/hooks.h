// How the layers above learn what the program does. The defaults do nothing.
#pragma once

#include <optional>

#include "os/range.h"
#include "os/text.h"
#include "process/gate/call.h"
#include "process/safepoint.h"

namespace nv::process {

enum class Access : uint8_t { kRead, kWrite };

// Unless it says otherwise, a hook runs on the thread that it concerns, on a runtime stack, with the
// program's signals deferred.
class Hooks {
 public:
  // Memory in this range is left as it is when the runtime wakes.
  virtual ByteRange owned_range() { return {}; }
  // The first part of it that is in use and ends after the address.
  virtual ByteRange next_used_range(Address /*from*/) { return {}; }
  // Where the calling thread is to lock or advise a part of it. This may be called from any handler.
  virtual ByteRange place_for_advice(ByteRange range) { return range; }
  // How much memory the kernel has given it.
  virtual size_t touched_bytes() { return 0; }

  // In the creator, and then first thing in the child. A reused process still has what its last thread left.
  virtual void thread_spawning(ThreadIndex /*child*/) {}
  virtual void thread_started(bool /*reused*/) {}
  virtual void thread_exiting() {}

  // Around system calls that can wake another thread, or wait for one; see Interest.
  virtual void release(const Call& /*call*/) {}
  virtual void acquire(const Call& /*call*/, long /*result*/) {}
  // Before the program's handler runs, under the same condition.
  virtual void acquire(const siginfo_t& /*signal*/) {}

  // For addresses that is_in_zone() knows. Returns whether the access can now be tried again.
  virtual bool fault(Address /*address*/, Access /*access*/) { return false; }
  // If it cannot: what to tell the user, if anything.
  virtual void explain(Address /*address*/, Access /*access*/, os::Text& /*line*/) {}
  // As fault(), for SIGBUS, which a mapped file gives when its disk is full or fails.
  virtual bool bus_error(Address /*address*/) { return false; }
  // The kernel is about to use these buffers, and would answer EFAULT where the program would fault.
  virtual void begin_buffers() {}
  virtual void open_buffer(ByteRange /*range*/, Access /*access*/) {}
  // The kernel may follow pointers that the gate cannot see, during this call.
  virtual void open_everything() {}
  // The kernel or the program will do `what` to the memory at any time from now on. An empty range is all of
  // it.
  virtual void give_up_protection(ByteRange /*range*/, const char* /*what*/) {}
  // The kernel is about to wait on or wake a word of that memory.
  virtual void futex_used(Address /*word*/) {}

  // Before the first system call that may sleep after the thread was interrupted, or the retry of one that
  // was.
  virtual void before_sleep() {}

  // See follow_credentials().
  virtual void wake_background_thread() {}

  // After each WorldStop, before the thread runs any of the program's code.
  virtual void resumed() {}
  // At a safepoint, whenever world_changes has moved.
  virtual void follow() {}

  // Before the world stops, while it is stopped, and then on both sides.
  virtual void before_fork() {}
  virtual void copy_for_fork() {}
  virtual void after_fork(bool /*in_child*/) {}

  // Returns 0, or the error with which the exec is refused. It may stop the world, which then stays so.
  virtual long before_exec(std::optional<WorldStop>& /*stop*/) { return 0; }
  virtual void exec_failed() {}

  // A signal that the program does not handle is about to end it. The thread is at a safepoint.
  virtual void signal_ends_program() {}
  // In the thread that exits, while the others still run. This too may stop the world for good.
  virtual void program_exiting(std::optional<WorldStop>& /*stop*/) {}
  // On the supervisor, once they are gone. Returns the status to exit with.
  virtual int program_exited(int status) { return status; }

 protected:
  ~Hooks() = default;
};

NV_EXTERN Hooks* hooks;
// Null unless the program is a checked build. As Hooks::fault(), for any address.
NV_EXTERN bool (*mend_shadow)(Address address);

}  // namespace nv::process

// How a layer above keeps memory from some of the threads. It owns os::kDomainZone.
#pragma once

#include <ucontext.h>

#include "os/memory.h"
#include "os/text.h"
#include "process/threads.h"

namespace nv::process {

enum class Verdict : uint8_t { kNoObjection, kMended, kDenied };

// These run as Hooks do.
class Guard {
 public:
  // Once all other memory is shared.
  virtual void waking() = 0;

  // The first two run in the creator. The last runs before a joiner hears of the exit.
  virtual void thread_spawning(ThreadIndex child) = 0;
  virtual void spawn_failed(ThreadIndex child) = 0;
  virtual void thread_started(bool reused) = 0;
  virtual void thread_exiting() = 0;

  // At a safepoint: in a new thread, and whenever world_changes has moved.
  virtual void follow() = 0;

  // For every fault, before anything else tries to mend it. A denial is reported unless it becomes an EFAULT.
  virtual Verdict judge(Address address, const ucontext_t& context) = 0;
  virtual void explain(Address address, const ucontext_t& context, os::Text& line) = 0;

  // For the zone. The first is called only if `shows_buffers` is set, and the others answer mprotect and
  // MADV_DONTNEED.
  virtual void kernel_will_use(Address address, bool writes) = 0;
  virtual long protect(ByteRange range, int protection) = 0;
  virtual long clear(ByteRange range) = 0;

  // Before the world stops, while it is stopped, and then on both sides.
  virtual bool may_fork() = 0;
  virtual void copy_for_fork() = 0;
  virtual void after_fork(bool in_child) = 0;

  // Around the life of a vfork child, up to its exec.
  virtual void lend_process(bool lent) = 0;

  // It works only while no site is patched.
  bool shows_buffers = false;

 protected:
  ~Guard() = default;
};

// Null in a program without one. Set it before the first thread starts.
NV_EXTERN Guard* guard;

inline bool is_guarded(ByteRange range) { return guard != nullptr && range.overlaps(os::kDomainZone); }

// At a safepoint outside any RuntimeScope: zeroes what earlier work has left on the runtime's stacks.
void scrub_runtime_stacks();

}  // namespace nv::process

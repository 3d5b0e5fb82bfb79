// How a layer above has the first word on faults, and keeps a range of addresses to itself.
#pragma once

#include <ucontext.h>

#include <cerrno>

#include "os/observers.h"
#include "os/range.h"
#include "os/state.h"
#include "os/text.h"

namespace nv::process {

enum class Verdict : uint8_t { kNoObjection, kMended, kDenied };

// It is called as an Observer is.
class Guard {
 public:
  // For every fault, before anything else tries to mend it. A denial is reported unless it becomes an EFAULT.
  virtual Verdict judge(Address address, const ucontext_t& context) = 0;
  // After a denial, by this guard or another.
  virtual void explain(Address /*address*/, const ucontext_t& /*context*/, os::Text& /*line*/) {}

  // For its zone. The first is called only if `shows_buffers` is set, and the others answer mprotect and
  // MADV_DONTNEED.
  virtual void kernel_will_use(Address /*address*/, bool /*writes*/) {}
  virtual long protect(ByteRange /*range*/, int /*protection*/) { return -EACCES; }
  virtual long clear(ByteRange /*range*/) { return -EINVAL; }

  // This layer does not share what lies here, and the program may not map or unmap it.
  ByteRange zone;
  const char* zone_name = nullptr;  // For messages.
  // It works only while no site is patched.
  bool shows_buffers = false;

 protected:
  ~Guard() = default;
};

// Add one before the first thread starts. Most programs have none, and so pay for none at a fault.
NV_EXTERN os::Observers<Guard> guards;

// The one whose zone overlaps the range, or null.
inline Guard* guard_of(ByteRange range) {
  for (Guard* guard : guards) {
    if (range.overlaps(guard->zone)) return guard;
  }
  return nullptr;
}
inline bool is_guarded(ByteRange range) { return guard_of(range) != nullptr; }

// At a safepoint outside any RuntimeScope: zeroes what earlier work has left on the runtime's stacks.
void scrub_runtime_stacks();

}  // namespace nv::process

// Holding a lock whose holder may take long, or may itself stop the world.
#pragma once

#include "process/safepoint.h"

namespace nv::process {

// A thread that has to wait for the lock counts as blocked, so it must hold no other lock of the runtime's.
class [[nodiscard]] LongLocked : os::Pinned {
 public:
  explicit LongLocked(os::Lock& lock) : lock_(lock) {
    if (lock_.try_lock()) return;
    const Blocked blocked;
    lock_.lock();
  }
  ~LongLocked() { lock_.unlock(); }

 private:
  os::Lock& lock_;
};

}  // namespace nv::process

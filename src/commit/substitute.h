// How a feature takes over this layer's work, for a program in which the process layer must never wake.
//
// Threads are then the kernel's own, persistent addresses hold plain memory, and has_store() stays false. The
// store is opened as usual, and the heap works as usual, by process::take_turn.
#pragma once

#include "commit/commit.h"

namespace nv::commit {

// Unless it says otherwise, a function stands for the one of that name in this layer, and needs no scope.
class Substitute {
 public:
  // What the program has in place of the library's threads, for messages.
  virtual const char* name() const = 0;
  virtual const char* why_nothing_can_be_undone() const = 0;

  // These need a scope.
  virtual bool attach_store(store::Error& error) = 0;
  virtual Health health() = 0;
  virtual void publish_early(Key key) = 0;
  virtual void acquire(Key key) = 0;
  virtual void drop_proxies(ByteRange range) = 0;

  virtual void* find_proxy(const void* object, uint32_t size, int type) = 0;
  virtual int* find_proxy_of_once(int* once) = 0;
  // memmove(), as the program's own call.
  virtual void write(void* to, const void* from, size_t size) = 0;

  virtual bool in_region() = 0;
  virtual void locking() = 0;
  virtual void locked(const void* lock) = 0;
  virtual bool unlocking(const void* lock, bool transferable) = 0;
  virtual void unlocked() = 0;
  virtual void forget_held(const void* lock) = 0;
  virtual void sync_at_region_end() = 0;
  // Whether unlocked() has anything to do.
  virtual bool has_work_at_region_end() = 0;

  virtual long sync_thread() = 0;
  // Before an exit that runs no handlers; it sees to the others itself. It writes the statistics, and returns
  // the status that the program is to have.
  virtual int finish_exit(int status) = 0;
  virtual long leave_by_exec() = 0;
  virtual void stay_after_exec() = 0;

 protected:
  ~Substitute() = default;
};

// Null in most programs. Fast paths never look at it.
NV_EXTERN Substitute* substitute;

// Before configure(). It sends every lock and unlock down the slow path.
void use_substitute(Substitute& chosen);

// For a feature that needs this layer itself.
inline void refuse_with_substitute(const char* feature) {
  if (substitute != nullptr) os::fatal(feature, " cannot be combined with ", substitute->name());
}

}  // namespace nv::commit

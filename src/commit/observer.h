// How other subsystems hear of this layer's events, and answer its questions.
#pragma once

#include "config/counters.h"
#include "os/memory.h"
#include "os/observers.h"
#include "os/range.h"
#include "os/state.h"
#include "os/text.h"
#include "store/error.h"

namespace nv::commit {

// Observers are called in the order in which they were added, on a thread of the program's unless it says
// otherwise. A question is put to each until one says yes.
class Observer {
 public:
  // Not for a thread that takes over the process of an earlier one, and with it the per-thread state.
  virtual void thread_started() {}
  // Whether it has written more. The thread's writes are then released, and all are asked again.
  virtual bool thread_exiting() { return false; }
  // After notify_when_settled().
  virtual void settled() {}
  // In a forked child, whose persistent addresses now hold ordinary memory. The fates of os/state.h, and the
  // program's own protections, are yet to be applied.
  virtual void forked() {}
  // Whether the runtime may be awake long before there is a store. A child that is forked until then may open
  // one.
  virtual bool opens_store_late() { return false; }
  // Before the last commit, as the program exits or calls exec.
  virtual void leaving(bool /*is_exec*/) {}
  // On the supervisor, once the store is closed.
  virtual void program_exited() {}
  // On the flusher, at each of its ticks. Returns whether the next should come soon.
  virtual bool tend(config::Counters& /*counters*/) { return false; }

  // Names the place in persistent memory, if it can. It may run on the flusher, so it must use peek().
  virtual bool describe(Address /*address*/, os::Text& /*text*/) { return false; }
  // Adds the parts of the heap that a recovery would find free, in order. It runs on the flusher too.
  virtual void list_free_memory(os::Array<ByteRange>& /*ranges*/) {}
  // If the error is about a damaged page of that store, adds what the page holds. It may run on any thread.
  virtual void explain(const char* /*store*/, store::Error& /*error*/) {}

  // The rest is for a forked child that may take the store over; see succession/heir.h.
  // Whether the program can reach named objects.
  virtual bool has_named_objects() { return false; }
  // Whether a child that was forked now must stay a volatile copy. If so, it sets the reason.
  virtual bool bars_heir(const char*& /*reason*/) { return false; }
  // The sum of digest_of() over the names and their objects. It may run on the flusher, as the next does.
  virtual uint64_t digest_of_names() { return 0; }
  // The child now owns the store.
  virtual void inherited() {}

 protected:
  ~Observer() = default;
};

using ObserverList = os::Observers<Observer, 16>;
NV_EXTERN ObserverList observers;

}  // namespace nv::commit

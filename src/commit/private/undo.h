// Taking back what a thread has written since a savepoint.
//
// What it has not published, its twins still know. What it publishes meanwhile, it first copies from them.
#pragma once

#include "commit/state.h"
#include "store/extents.h"
#include "store/log/change.h"

namespace nv::commit {

class UndoLog {
 public:
  bool is_recording() const { return recording_; }
  void add(PageIndex index, const Page& twin, uint64_t lines, const store::ByteMasks& masks);
  // Whoever acquires from now on sees all that has been added.
  void expose() { exposed_ = changes_.size(); }
  void show_to_new_thread() { inherited_ = changes_.size(); }

  void push();
  void pop();
  void clear();
  // Nothing can be rolled back until the last savepoint has gone.
  void give_up();
  const char* roll_back();

 private:
  struct Savepoint {
    size_t size;
    uint32_t sights;
    size_t segments;
  };
  struct TouchedSegment {
    store::SegmentId id;
    uint32_t generation;
  };

  bool was_seen(const Savepoint& savepoint) const;

  os::Array<Savepoint> savepoints_;
  os::Array<std::byte> changes_;
  os::Array<TouchedSegment> segments_;
  size_t exposed_ = 0;
  size_t inherited_ = 0;
  bool recording_ = false;
};

NV_EXTERN UndoLog undo_log;  // For each thread.

}  // namespace nv::commit

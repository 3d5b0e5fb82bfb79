// Taking back what a thread has written since a savepoint.
//
// What it has not published, its policy still knows. Of what it publishes meanwhile, this keeps the old
// bytes.
#pragma once

#include "commit/state.h"
#include "store/extents.h"
#include "store/log/change.h"

namespace nv::commit {

class ReleasePolicy;

class UndoLog {
 public:
  bool has_savepoint() const { return !savepoints_.empty(); }
  bool is_recording() const { return recording_; }
  void add(PageIndex index, const Page& twin, uint64_t lines, const store::ByteMasks& masks);
  void add(const store::Change& old_bytes);
  // Whoever acquires from now on sees all that has been added.
  void expose() { exposed_ = changes_.size(); }
  void show_to_new_thread() { inherited_ = changes_.size(); }

  void push();
  void pop();
  void clear();
  // Nothing can be rolled back until the last savepoint has gone.
  void give_up(const char* reason);
  const char* roll_back(const ReleasePolicy& policy);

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

  bool make_room_for(PageIndex page);
  bool was_seen(const Savepoint& savepoint) const;

  os::Array<Savepoint> savepoints_;
  os::Array<std::byte> changes_;
  os::Array<TouchedSegment> segments_;
  size_t exposed_ = 0;
  size_t inherited_ = 0;
  bool recording_ = false;
  const char* obstacle_ = nullptr;  // Why it has given up.
};

NV_EXTERN UndoLog undo_log;  // For each thread.

}  // namespace nv::commit

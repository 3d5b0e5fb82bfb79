// How a checked build follows the allocators, and keeps freed blocks from them for a while.
#pragma once

#include "os/state.h"
#include "store/extents.h"

namespace nv::heap {

// Blocks are given whole.
class Watcher {
 public:
  // Before the heap grows as far as `end`. Returns false if it must not. Callers take turns.
  virtual bool growing(Address end) = 0;
  // Is asked of each block that is about to be allocated. One that it withholds is as if given to keep().
  virtual bool withholds(ByteRange block) = 0;
  virtual void allocated(ByteRange block, size_t size) = 0;
  // A roll-back may bring it to life again, unannounced.
  virtual void freed(ByteRange block) = 0;
  // The block is free for good, and is the watcher's until that calls reuse_block().
  virtual void keep(ByteRange block) = 0;

  virtual void freed_in_segment(store::SegmentId segment, size_t offset) = 0;
  // Must not be true of many blocks at once.
  virtual bool withholds_in_segment(store::SegmentId segment, size_t offset) = 0;

 protected:
  ~Watcher() = default;
};

// Null in any other program. With one, no block is resized in place.
NV_EXTERN Watcher* watcher;

}  // namespace nv::heap

// Allocating in a segment that the calling thread shows.
#pragma once

#include "features/spaces/layout.h"
#include "os/pinned.h"
#include "store/error.h"

namespace nv::spaces {

// Holds the lock on an arena. Its changes are published at once, and whoever changes it next depends on them,
// as with names.
class Metadata : os::Pinned {
 public:
  Metadata(SegmentId segment, heap::Arena arena);
  ~Metadata();

  const heap::Arena& arena() const { return arena_; }

  // Returns a guarded block, or 0 if there is no room. fill(address) sees what it held, and gives its first
  // two words.
  template <class Fill>
  Address allocate(size_t size, Fill fill) {
    const heap::Arena::Block block = take(size);
    if (block.address != 0) prepare(block, size, fill(block.address));
    return block.address;
  }
  Address allocate(size_t size) {
    return allocate(size, [](Address /*block*/) { return ObjectHeader{}; });
  }
  // It must be live. Returns false if its memory is gone, and must not be given a freed object's header.
  bool deallocate(Address block);
  // Gives free memory back to the system and the disk, if no crash can bring it back to life. Outside a
  // region, that ends the thread's unlocked writes.
  void give_back();

  static bool reserve(store::Error& error);
  // Whether giving back is worth taking the lock.
  static bool has_much_idle(SegmentId segment);

 private:
  void begin_change();
  heap::Arena::Block take(size_t size);
  static void prepare(const heap::Arena::Block& block, size_t size, ObjectHeader header);

  SegmentId segment_;
  heap::Arena arena_;
  bool is_changed_ = false;
};

}  // namespace nv::spaces

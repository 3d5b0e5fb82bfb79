// How other subsystems follow what the allocators do, and what is committed.
#pragma once

#include "os/observers.h"
#include "os/state.h"
#include "store/extents.h"

namespace nv::heap {

// It may keep freed blocks from reuse for a while. Blocks are given whole. While there is such an observer,
// no block is resized in place.
class BlockObserver {
 public:
  // Before the heap grows as far as `end`. Callers take turns.
  virtual bool forbids_growth(Address /*end*/) { return false; }
  // Is asked of each block that is about to be allocated. It keeps one that it withholds.
  virtual bool withholds(ByteRange /*block*/) { return false; }
  virtual void allocated(ByteRange /*block*/, size_t /*size*/) {}
  // A roll-back may bring it to life again, unannounced.
  virtual void freed(ByteRange /*block*/) {}
  // The block is free for good. An observer that keeps it hands it to reuse_block() later.
  virtual bool keeps(ByteRange /*block*/) { return false; }
  // As commit::Observer's. The second comes before the thread's cache is emptied.
  virtual void thread_started() {}
  virtual bool thread_exiting() { return false; }

  // An arena has no volatile lists to keep a block from, so the second must not be true of many at once.
  virtual void freed_in_segment(store::SegmentId /*segment*/, size_t /*offset*/) {}
  virtual bool withholds_in_segment(store::SegmentId /*segment*/, size_t /*offset*/) { return false; }

 protected:
  ~BlockObserver() = default;
};

// A part of a live object that is about to be logged.
struct ChangedPart {
  store::SegmentId segment;
  ByteRange object;
  ByteRange part;
  const std::byte* bytes;   // The contents of `part`.
  const std::byte* before;  // Null if that is not known.
  bool on_flusher;

  // Calls visit(its address, its value, its value before or 0) for each aligned word that may have changed.
  template <class Visit>
  void for_each_word(Visit visit) const {
    for (Address place = align_up(part.begin, 8); place + 8 <= part.end; place += 8) {
      uint64_t value = 0;
      uint64_t old_value = 0;
      std::memcpy(&value, bytes + (place - part.begin), sizeof value);
      if (before != nullptr) std::memcpy(&old_value, before + (place - part.begin), sizeof old_value);
      if (value != old_value || before == nullptr) visit(place, value, old_value);
    }
  }
};

// It is called by the validator. With shared pages that is on the flusher, and for all that shares a page
// with a change.
class ChangeObserver {
 public:
  virtual void changed(const ChangedPart& change) = 0;

 protected:
  ~ChangeObserver() = default;
};

struct Observers {
  os::Observers<BlockObserver> of_blocks;
  os::Observers<ChangeObserver> of_changes;
};
NV_EXTERN Observers observers;

// Adds it to `of_changes`, and has the page policy show what it would otherwise log unseen.
void watch_changes(ChangeObserver& observer);

[[gnu::always_inline]] inline bool is_observed() { return __builtin_expect(!observers.of_blocks.empty(), 0); }

}  // namespace nv::heap

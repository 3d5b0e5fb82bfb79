#include "features/checked/quarantine.h"

#include "commit/segments/segments.h"
#include "features/checked/options.h"
#include "heap/thread_heap.h"
#include "os/futex.h"
#include "process/self.h"

namespace nv::checked::quarantine {
namespace {

// `Items` grows as os::Array does.
template <class Items>
class Queue {
 public:
  bool empty() const { return first_ == end_; }

  void push(ByteRange block) {
    if (first_ > end_ / 2) {
      std::copy(&items_[first_], &items_[end_], &items_[0]);
      end_ -= std::exchange(first_, 0);
    }
    if (!make_room()) return heap::reuse_block(block);
    items_[end_++] = block;
    bytes_ += block.size();
    while (bytes_ > options.quarantine) heap::reuse_block(pop());
  }

  ByteRange pop() {
    bytes_ -= items_[first_].size();
    return items_[first_++];
  }

  void release() {
    items_.release();
    *this = {};
  }

 private:
  // A table in shared memory may fail to grow.
  bool make_room() {
    if constexpr (std::is_void_v<decltype(items_.reserve(0))>) {
      items_.reserve(end_ + 1);
      return true;
    } else {
      return items_.reserve(end_ + 1);
    }
  }

  Items items_;
  size_t first_ = 0;
  size_t end_ = 0;
  size_t bytes_ = 0;
};

struct OwnQuarantine {
  Queue<os::Array<ByteRange>> queue;
  bool has_released = false;
};
NV_THREAD_STATE(OwnQuarantine, own, /*fork=*/os::kReset, /*resume=*/os::kKept);

struct SharedQuarantine {
  os::Lock lock;
  Queue<heap::VolatileTable<ByteRange, 5>> queue;
  std::atomic<size_t> inherited_bytes;
  std::array<std::atomic<commit::Key>, 16> in_segments;
  std::atomic<size_t> next_in_segments;
};
NV_SHARED_STATE(SharedQuarantine, shared, /*fork=*/os::kKept, /*resume=*/os::kKept);

}  // namespace

// One that is too large would only flush the others out. A sleeping runtime has one thread, and would not
// learn that a fork has lost its queue.
void add(ByteRange block) {
  if (block.size() > options.quarantine) return heap::reuse_block(block);
  process::awake ? own.queue.push(block) : shared.queue.push(block);
}

bool add_inherited(ByteRange block) {
  if (shared.inherited_bytes + block.size() > options.quarantine) return false;
  shared.inherited_bytes += block.size();
  add(block);
  return true;
}

void add_in_segment(store::SegmentId segment, size_t offset) {
  shared.in_segments[shared.next_in_segments++ % shared.in_segments.size()] =
      commit::key_in_segment(segment, offset);
}

bool holds_in_segment(store::SegmentId segment, size_t offset) {
  return std::ranges::count(shared.in_segments, commit::key_in_segment(segment, offset),
                            [](const auto& key) { return key.load(); }) != 0;
}

void forget_own() { own = {}; }

// Frees have settled after a release, unless the thread depends on an open region.
bool hand_over() {
  if (!own.queue.empty() && !std::exchange(own.has_released, true)) return true;
  const bool has_settled = !commit::depends_on_open_region();
  const os::Locked locked(shared.lock);
  // This thread's open pages may still show what others have left as live.
  commit::refresh();
  while (!own.queue.empty())
    has_settled ? shared.queue.push(own.queue.pop()) : heap::reuse_block(own.queue.pop());
  own.queue.release();
  return false;
}

}  // namespace nv::checked::quarantine

// Freed blocks wait here before they are used again. The metadata already calls them free, so a crash leaks
// none.
//
// A thread has a queue of its own, since its frees may not have settled. What it leaves at its exit goes to
// one that all share.
#include "commit/segments/segments.h"
#include "features/checked/checked.h"
#include "features/checked/options.h"
#include "features/checked/shadow.h"
#include "heap/observers.h"
#include "heap/thread_heap.h"
#include "os/futex.h"
#include "process/self.h"

namespace nv::checked {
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

class Quarantine final : public heap::BlockObserver {
  // One that is too large would only flush the others out. A sleeping runtime has one thread, and would not
  // learn that a fork has lost its queue.
  bool keeps(ByteRange block) override {
    poison(block, kFreed);
    if (block.size() > options.quarantine) return false;
    process::awake ? own.queue.push(block) : queue_.push(block);
    return true;
  }

  // An earlier run may have freed it, so a queue's worth of such blocks is passed over.
  bool withholds(ByteRange block) override {
    if (*shadow_of(block.begin) != kInherited) return false;
    *shadow_of(block.begin) = kFreed;
    if (inherited_bytes_ + block.size() > options.quarantine) return false;
    inherited_bytes_ += block.size();
    process::awake ? own.queue.push(block) : queue_.push(block);
    return true;
  }

  void freed_in_segment(store::SegmentId segment, size_t offset) override {
    in_segments_[next_in_segments_++ % in_segments_.size()] = commit::key_in_segment(segment, offset);
  }

  bool withholds_in_segment(store::SegmentId segment, size_t offset) override {
    return std::ranges::count(in_segments_, commit::key_in_segment(segment, offset),
                              [](const auto& key) { return key.load(); }) != 0;
  }

  void thread_started() override { own = {}; }

  // Frees have settled after a release, unless the thread depends on an open region.
  bool thread_exiting() override {
    if (!own.queue.empty() && !std::exchange(own.has_released, true)) return true;
    const bool has_settled = !commit::depends_on_open_region();
    const os::Locked locked(lock_);
    // This thread's open pages may still show what others have left as live.
    commit::refresh();
    while (!own.queue.empty())
      has_settled ? queue_.push(own.queue.pop()) : heap::reuse_block(own.queue.pop());
    own.queue.release();
    return false;
  }

  os::Lock lock_;
  Queue<heap::VolatileTable<ByteRange, 5>> queue_;
  std::atomic<size_t> inherited_bytes_;
  std::array<std::atomic<commit::Key>, 16> in_segments_;
  std::atomic<size_t> next_in_segments_;
};
NV_SHARED_STATE(Quarantine, quarantine, /*fork=*/os::kKept, /*resume=*/os::kKept);

}  // namespace

void start_quarantine() { heap::observers.of_blocks.add(quarantine); }

}  // namespace nv::checked

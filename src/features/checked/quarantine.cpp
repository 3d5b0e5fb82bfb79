#include "features/checked/quarantine.h"

#include "commit/segments/segments.h"
#include "heap/thread_cache.h"
#include "os/futex.h"
#include "process/self.h"

namespace nv::checked::quarantine {
namespace {

constinit size_t limit = 0;
constinit std::atomic<size_t> inherited_bytes{0};

constinit std::array<std::atomic<commit::Key>, 16> in_segments{};
constinit std::atomic<size_t> next_in_segments{0};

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
    while (bytes_ > limit) heap::reuse_block(pop());
  }

  ByteRange pop() {
    bytes_ -= items_[first_].size();
    return items_[first_++];
  }

  void release() { items_.release(), *this = {}; }

 private:
  // A table in shared memory may fail to grow.
  bool make_room() {
    if constexpr (std::is_void_v<decltype(items_.reserve(0))>) {
      return items_.reserve(end_ + 1), true;
    } else {
      return items_.reserve(end_ + 1);
    }
  }

  Items items_;
  size_t first_ = 0;
  size_t end_ = 0;
  size_t bytes_ = 0;
};

NV_PER_THREAD Queue<os::Array<ByteRange>> own;
NV_PER_THREAD bool has_released = false;
constinit os::Lock left_lock;
constinit Queue<heap::VolatileTable<ByteRange, 5>> left;

}  // namespace

void set_limit(size_t bytes) { limit = bytes; }

// One that is too large would only flush the others out. A sleeping runtime has one thread, and would not
// learn that a fork has lost its queue.
void add(ByteRange block) {
  if (block.size() > limit) return heap::reuse_block(block);
  process::awake ? own.push(block) : left.push(block);
}

bool add_inherited(ByteRange block) {
  if (inherited_bytes + block.size() > limit) return false;
  inherited_bytes += block.size();
  return add(block), true;
}

void add_in_segment(store::SegmentId segment, size_t offset) {
  in_segments[next_in_segments++ % in_segments.size()] = commit::key_in_segment(segment, offset);
}

bool holds_in_segment(store::SegmentId segment, size_t offset) {
  return std::ranges::count(in_segments, commit::key_in_segment(segment, offset),
                            [](const auto& key) { return key.load(); }) != 0;
}

void forget_own() { own = {}, has_released = false; }

// Frees have settled after a release, unless the thread depends on an open region.
bool hand_over() {
  if (!own.empty() && !std::exchange(has_released, true)) return true;
  const bool has_settled = !commit::depends_on_open_region();
  const os::Locked locked(left_lock);
  // This thread's open pages may still show what others have left as live.
  commit::refresh();
  while (!own.empty()) has_settled ? left.push(own.pop()) : heap::reuse_block(own.pop());
  own.release();
  return false;
}

}  // namespace nv::checked::quarantine

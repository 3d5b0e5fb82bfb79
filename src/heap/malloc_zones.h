// Further allocators behind malloc, besides the heap and the C library's. These functions need no scope.
#pragma once

#include <atomic>

#include "heap/heap.h"
#include "os/observers.h"
#include "os/state.h"

namespace nv::heap {

class MallocZone {
 public:
  struct Answer {
    bool is_served;  // If not, the heap or the C library serves the call.
    void* block;     // Null if it has failed, with errno set.
  };
  // For a call of malloc whose return address lies in that slot of the stack.
  virtual Answer allocate(const Request& request, const Address* return_slot) = 0;

  // For a block that it owns.
  virtual void deallocate(void* block) = 0;
  virtual void* reallocate(void* block, size_t size) = 0;
  virtual size_t usable_size(const void* block) = 0;

  bool owns(const void* pointer) const {
    return range_.contains(address_of(pointer)) ||
           (has_other_blocks.load(std::memory_order_relaxed) && owns_other(address_of(pointer)));
  }

  // Set it before the zone gets memory outside its range, such as a block of the heap.
  std::atomic<bool> has_other_blocks{false};

 protected:
  constexpr explicit MallocZone(ByteRange range) : range_(range) {}
  ~MallocZone() = default;

 private:
  virtual bool owns_other(Address address) const = 0;

  ByteRange range_;
};

NV_EXTERN os::Observers<MallocZone> malloc_zones;
// For each thread: the one that is offered its calls of malloc, or null. A new thread has its creator's.
NV_EXTERN MallocZone* current_zone;

// Null for none. Ask this before owns(), since a zone may lie in the heap.
[[gnu::always_inline]] inline MallocZone* zone_of(const void* pointer) {
  for (MallocZone* zone : malloc_zones) {
    if (zone->owns(pointer)) return zone;
  }
  return nullptr;
}

}  // namespace nv::heap

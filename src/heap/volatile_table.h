// An array that all threads share and that grows in place.
#pragma once

#include "commit/commit.h"
#include "os/syscall.h"
#include "process/memory/address_space.h"

namespace nv::heap {

// Each table has a number of its own, which gives it an eighth of the client's zone.
template <class T, size_t kNumber>
class VolatileTable {
 public:
  T& operator[](size_t index) const { return items_[index]; }

  // Callers take turns. New items are zero.
  bool reserve(size_t count) {
    if (count * sizeof(T) <= size_) return true;
    const size_t size = align_up(std::max(count * sizeof(T), size_ + size_ / 2), 256 * kKiB);
    if (size_ == 0) items_ = at<T>(commit::layer.client_zone + kNumber * (kTiB / 8));
    if (os::failed(process::map_shared(address_of(items_) + size_, size - size_))) return false;
    size_ = size;
    return true;
  }

 private:
  T* items_ = nullptr;
  size_t size_ = 0;
};

}  // namespace nv::heap

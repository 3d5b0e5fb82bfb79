// Memory that belongs to one process alone.
//
// Every thread's process must have the same layout wherever the kernel chooses addresses, so these mappings
// live in a zone of their own. A clone does not inherit them: its copies of the pointers must be forgotten.
#pragma once

#include <cstring>
#include <type_traits>
#include <utility>

#include "arch/pages.h"
#include "os/range.h"

namespace nv::os {

// Far from where the kernel puts programs, libraries and stacks, in either of its layouts.
constexpr ByteRange kPersistentZone{48 * kTiB, 56 * kTiB};
constexpr ByteRange kPrivateZone{56 * kTiB, 60 * kTiB};
// Reserved only once a program uses segments.
constexpr ByteRange kSegmentZone{60 * kTiB, 84 * kTiB};

// Zeroed and sparse. These end the program with a message if there is no address space.
void* map_private(size_t size);
void* grow_private(void* memory, size_t size, size_t new_size);
void unmap_private(void* memory, size_t size);
// Addresses without access, for the caller to map over. Returns the first of them, or an error.
long reserve_private(size_t size);

// Unmaps the range, and keeps its addresses from being used for anything else. Returns an error, or the
// start.
long replace_with_nothing(ByteRange range);

// Whether reading the page that holds the address would succeed.
bool is_readable(Address address);

using arch::is_zero;
// Zeroes whole pages, without writing to those that are zero already.
void clear_pages(ByteRange range);

// A vector that needs no heap. It has no destructor, so that it can be a global; see ScopedArray.
template <class T>
class Array {
  static_assert(std::is_trivially_copyable_v<T>);

 public:
  T* begin() const { return items_; }
  T* end() const { return items_ + size_; }
  T& operator[](size_t index) const { return items_[index]; }
  T& back() const { return items_[size_ - 1]; }
  size_t size() const { return size_; }
  size_t capacity_in_bytes() const { return bytes_; }
  bool empty() const { return size_ == 0; }

  void reserve(size_t count) {
    if (count * sizeof(T) <= bytes_) return;
    const size_t bytes = align_up(std::max(count * sizeof(T), 2 * bytes_), 64 * kKiB);
    items_ = static_cast<T*>(items_ == nullptr ? map_private(bytes) : grow_private(items_, bytes_, bytes));
    bytes_ = bytes;
  }
  // New items hold whatever was there before, which at first is zero.
  void resize(size_t count) {
    reserve(count);
    size_ = count;
  }
  void push_back(const T& item) {
    reserve(size_ + 1);
    items_[size_++] = item;
  }
  T pop_back() { return items_[--size_]; }
  void clear() { size_ = 0; }
  void release() {
    if (items_ != nullptr) unmap_private(items_, bytes_);
    *this = {};
  }

 private:
  T* items_ = nullptr;
  size_t size_ = 0;
  size_t bytes_ = 0;
};

template <class T>
class ScopedArray : public Array<T> {
 public:
  constexpr ScopedArray() = default;
  explicit ScopedArray(size_t count) { this->resize(count); }
  ~ScopedArray() { this->release(); }
  ScopedArray(const ScopedArray&) = delete;
  ScopedArray& operator=(const ScopedArray&) = delete;
};

}  // namespace nv::os

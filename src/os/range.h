// Sizes, alignment and ranges of addresses.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <utility>

#include "arch/native.h"

namespace nv {

constexpr size_t kKiB = 1024;
constexpr size_t kMiB = kKiB * kKiB;
constexpr size_t kGiB = kMiB * kKiB;
constexpr size_t kTiB = kGiB * kKiB;
constexpr size_t kPageSize = 4 * kKiB;

constexpr size_t align_down(size_t value, size_t power_of_two) { return value & ~(power_of_two - 1); }
constexpr size_t align_up(size_t value, size_t power_of_two) {
  return align_down(value + power_of_two - 1, power_of_two);
}

template <class T = std::byte>
[[gnu::always_inline]] inline T* at(Address address) {
  return reinterpret_cast<T*>(address);
}

// The half-open range [begin, end).
struct ByteRange {
  Address begin = 0;
  Address end = 0;

  static constexpr ByteRange sized(Address begin, size_t size) {
    return {begin, size > UINTPTR_MAX - begin ? UINTPTR_MAX : begin + size};
  }
  constexpr size_t size() const { return end - begin; }
  constexpr bool empty() const { return begin >= end; }
  [[gnu::always_inline]] constexpr bool contains(Address address) const {
    return address - begin < end - begin;
  }
  constexpr bool overlaps(ByteRange other) const { return !(*this & other).empty(); }
  constexpr ByteRange whole_pages() const { return {align_down(begin, kPageSize), align_up(end, kPageSize)}; }
  constexpr ByteRange operator&(ByteRange other) const {
    return {std::max(begin, other.begin), std::min(end, other.end)};
  }
};

}  // namespace nv

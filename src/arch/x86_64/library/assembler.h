// Writing machine code.
#pragma once

#include <algorithm>
#include <cstring>
#include <span>

#include "arch/native.h"

namespace nv::arch {

constexpr uint8_t kJump = 0xe9;

// The numbers that instructions know them by.
enum Register : uint8_t { kRax = 0, kRdx = 2, kRsp = 4, kRsi = 6, kRdi = 7 };

class Assembler {
 public:
  explicit Assembler(uint8_t* output) : start_(output), cursor_(output) {}

  size_t size() const { return cursor_ - start_; }
  void copy(std::span<const uint8_t> values) { cursor_ = std::ranges::copy(values, cursor_).out; }
  template <class... Bytes>
  void bytes(Bytes... values) {
    copy(std::array{static_cast<uint8_t>(values)...});
  }
  void word(long value) {
    const auto narrow = static_cast<int32_t>(value);
    std::memcpy(cursor_, &narrow, sizeof narrow);
    cursor_ += sizeof narrow;
  }

 private:
  uint8_t* start_;
  uint8_t* cursor_;
};

}  // namespace nv::arch

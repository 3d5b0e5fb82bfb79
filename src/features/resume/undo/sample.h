// Recognising bytes that the job has written, by their place, their length, their two ends and a checksum.
#pragma once

#include <array>
#include <optional>
#include <string_view>

#include "os/range.h"

namespace nv::resume {

struct Sample {
  static constexpr size_t kEndSize = 32;
  using End = std::array<char, kEndSize>;

  ByteRange range;  // Empty if nothing is known.
  End head;         // Both have end_size() bytes.
  End tail;
  size_t summed;  // Lines of one log often have the same ends, so this many bytes from the start have a sum.
  uint64_t sum;

  void add_to_sum(std::string_view bytes);
  size_t end_size() const { return std::min(range.size(), kEndSize); }
  // Takes in the bytes that follow these.
  void extend(const Sample& next);

  // The rest take a descriptor that can be read.

  bool is_in_place(int file) const;
  // Whether they begin there, as far as the file goes.
  bool begins_in_place(int file) const;
  // Where they begin now: at the nearest place below their own, down to `lowest`; or at the first above.
  std::optional<size_t> find_below(int file, size_t lowest) const;
  std::optional<size_t> find_above(int file) const;
};

}  // namespace nv::resume

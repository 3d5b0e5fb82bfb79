// Reads a text file, such as one under /proc, a line at a time.
#pragma once

#include <optional>
#include <string_view>

#include "os/files/file.h"

namespace nv::os {

class LineReader {
 public:
  explicit LineReader(const char* path);

  bool is_open() const { return file_.is_open(); }
  // The line stays valid until the next call. One longer than the buffer comes in pieces.
  std::optional<std::string_view> next();

 private:
  File file_;
  size_t begin_ = 0;
  size_t end_ = 0;
  char buffer_[2 * kPageSize] = {};
};

}  // namespace nv::os

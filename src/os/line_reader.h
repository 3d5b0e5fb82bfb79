// Reads a text file, such as one under /proc, a line at a time.
#pragma once

#include <optional>
#include <string_view>

#include "os/file.h"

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

// The numbered fields of /proc/PID/stat, counted from 1 as in proc(5). All are 0 if it cannot be read.
class ProcessStatus {
 public:
  explicit ProcessStatus(long pid);
  uint64_t operator[](size_t field) const { return fields_[field]; }

  static constexpr size_t kParent = 4;
  static constexpr size_t kThreads = 20;

 private:
  uint64_t fields_[53] = {};
};

}  // namespace nv::os

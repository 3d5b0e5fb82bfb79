// What /proc/PID/stat says of a process.
#pragma once

#include <cstddef>
#include <cstdint>

namespace nv::os {

// The fields are counted from 1 as in proc(5). All are 0 if the file cannot be read.
class ProcessStatus {
 public:
  // 0 stands for the caller.
  explicit ProcessStatus(long pid);
  // From that file, without an os::File, for a process that has a table of descriptors of its own.
  static ProcessStatus read_from(long descriptor);
  uint64_t operator[](size_t field) const { return fields_[field]; }

  static constexpr size_t kState = 3;  // A letter.
  static constexpr size_t kParent = 4;
  static constexpr size_t kThreads = 20;

 private:
  ProcessStatus() = default;
  void parse(const char* text, long size);

  uint64_t fields_[53] = {};
};

}  // namespace nv::os

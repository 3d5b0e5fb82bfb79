// A thread that is stopped at a system call, and the files that it means.
#pragma once

#include <sys/stat.h>
#include <sys/user.h>

#include <array>
#include <filesystem>
#include <memory>
#include <optional>

#include "resume/power_cuts/operation.h"
#include "support/descriptor.h"

namespace nvtest {

// A file or directory under the recorded one. It stays within reach if it loses its name.
class Watched {
 public:
  // Nothing, if the path leads elsewhere or nowhere.
  static std::optional<Watched> at(const std::filesystem::path& root, const std::string& path, bool follows);

  const std::filesystem::path& path() const { return path_; }
  struct stat status() const;
  // Nothing, if the tracee has a lease on the file, which it cannot give up while it is stopped.
  std::optional<std::string> read(uint64_t offset, size_t size) const;
  // With the file's present attributes.
  Operation operation(Operation::Kind kind) const;

 private:
  std::string own_path() const;

  std::shared_ptr<Descriptor> handle_;
  std::filesystem::path path_;
};

class Tracee {
 public:
  Tracee(pid_t id, const user_regs_struct& registers);

  long call() const { return call_; }
  long operator[](size_t index) const { return arguments_[index]; }

  // Paths by which this process gets to where the tracee would.
  std::string descriptor_path(long descriptor) const;
  std::string path(long directory, long address) const;

  struct Position {
    uint64_t offset;
    int flags;
  };
  Position position(long descriptor) const;
  std::string read_bytes(long address, size_t size) const;
  long read_word(long address) const;

 private:
  std::string read_text(long address) const;

  pid_t id_;
  long call_;
  std::array<long, 6> arguments_;
};

}  // namespace nvtest

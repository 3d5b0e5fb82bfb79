// The two numbers that tell a file from all others.
#pragma once

#include <fcntl.h>
#include <sys/stat.h>

#include <compare>
#include <cstdint>
#include <optional>

#include "os/syscall.h"

namespace nv::os {

struct Inode {
  uint64_t device = 0;
  uint64_t number = 0;

  static Inode of(const struct stat& status) { return {status.st_dev, status.st_ino}; }
  // Both are empty if the file cannot be examined.
  static std::optional<Inode> of_open(int descriptor) {
    struct stat status {};
    return sys(SYS_fstat, descriptor, &status) == 0 ? std::optional(of(status)) : std::nullopt;
  }
  static std::optional<Inode> at(const char* path, int directory = AT_FDCWD, int flags = 0) {
    struct stat status {};
    return sys(SYS_newfstatat, directory, path, &status, flags) == 0 ? std::optional(of(status))
                                                                     : std::nullopt;
  }
  auto operator<=>(const Inode&) const = default;
};

}  // namespace nv::os

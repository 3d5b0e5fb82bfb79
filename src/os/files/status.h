// What stat says of a file.
#pragma once

#include <fcntl.h>
#include <sys/stat.h>

#include <compare>
#include <cstdint>
#include <optional>

#include "os/syscall.h"

namespace nv::os {

// These give all zeros if the file cannot be examined. No file has that mode.
inline struct stat status_of(long descriptor) {
  struct stat status {};
  sys(SYS_fstat, descriptor, &status);
  return status;
}
inline struct stat status_at(const char* path, int directory = AT_FDCWD, int flags = 0) {
  struct stat status {};
  sys(SYS_newfstatat, directory, path, &status, flags);
  return status;
}
inline struct stat link_status_at(const char* path) { return status_at(path, AT_FDCWD, AT_SYMLINK_NOFOLLOW); }

// The two numbers that tell a file from all others.
struct Inode {
  uint64_t device = 0;
  uint64_t number = 0;

  static Inode of(const struct stat& status) { return {status.st_dev, status.st_ino}; }
  // Empty if the file cannot be examined.
  static std::optional<Inode> at(const char* path, int directory = AT_FDCWD, int flags = 0) {
    const struct stat status = status_at(path, directory, flags);
    return status.st_mode != 0 ? std::optional(of(status)) : std::nullopt;
  }
  auto operator<=>(const Inode&) const = default;
};

}  // namespace nv::os

// An extended attribute by which a managed file names its store. After a crash, it leads a program that has
// another store to the changes that the file still lacks. Where the file system has none, nothing does.
#pragma once

#include <climits>

#include "os/syscall.h"
#include "os/text.h"

namespace nv::files {

constexpr const char* kMarkAttribute = "user.nvthreads.store";

// It is durable once the file has had an fsync.
inline void mark_with_store(int descriptor, std::string_view store) {
  os::sys(SYS_fsetxattr, descriptor, kMarkAttribute, store.data(), store.size(), 0);
}

// Empty if it has no mark.
inline os::Text marked_store(const char* path) {
  char store[PATH_MAX];
  const long size = os::sys(SYS_getxattr, path, kMarkAttribute, &store[0], sizeof store);
  return os::Text::of(std::string_view(&store[0], os::failed(size) ? 0 : size));
}

// Leaves the mark of another store.
inline void remove_mark(const char* path, std::string_view store) {
  if (marked_store(path).view() == store) os::sys(SYS_removexattr, path, kMarkAttribute);
}

}  // namespace nv::files

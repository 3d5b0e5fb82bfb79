// A quick look at a call's path, which spares nearly all of them the parsing.
#pragma once

#include <fcntl.h>

#include "process/procfs/watched.h"
#include "process/user_memory.h"

namespace nv::process {

// These have a directory's descriptor before the path.
[[gnu::always_inline]] inline bool has_directory_argument(long number) { return number >= SYS_openat; }

[[gnu::always_inline]] inline bool may_name_proc_entry(long number, const long* arguments) {
  const long path = arguments[has_directory_argument(number) ? 1 : 0];
  uint32_t start = 0;
  if (path % kPageSize > kPageSize - sizeof start || !read_user(start, path)) return true;
  const auto begins = [start](const char(&text)[5]) {
    return start ==
           (uint32_t(text[0]) | uint32_t(text[1]) << 8 | uint32_t(text[2]) << 16 | uint32_t(text[3]) << 24);
  };
  const auto first = static_cast<char>(start);
  if (first == '\0') return has_directory_argument(number) && is_watched(arguments[0]);
  return begins("/pro") || begins("self") || begins("thre") || begins("task") ||
         (first >= '1' && first <= '9') ||
         (has_directory_argument(number) && first != '/' && is_watched(arguments[0]));
}

}  // namespace nv::process

// The layout of a directory's entries.
#pragma once

#include <dirent.h>

#include <cstddef>
#include <cstring>

namespace nv::os {

// The older call has an entry's type in its last byte, and not before its name. The sizes are the same.
inline void convert_for_getdents(dirent64& entry) {
  char* bytes = reinterpret_cast<char*>(&entry);
  const auto type = static_cast<char>(entry.d_type);
  std::memmove(bytes + offsetof(dirent64, d_type), &entry.d_name[0], std::strlen(&entry.d_name[0]) + 1);
  bytes[entry.d_reclen - 1] = type;
}

}  // namespace nv::os

// A line of /proc/PID/maps, or one of smaps that starts a mapping.
#pragma once

#include <string_view>

#include "os/range.h"

namespace nv::os {

struct MapsLine {
  ByteRange range;
  int protection;
  bool is_shared;
  size_t offset;
  bool has_inode;
  std::string_view path;

  static MapsLine parse(std::string_view line);
  bool is_vdso() const { return path.starts_with("[vvar") || path == "[vdso]"; }  // With its data.
};

}  // namespace nv::os

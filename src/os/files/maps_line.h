// A line of /proc/PID/maps, or one of smaps that starts a mapping.
#pragma once

#include <string_view>

#include "os/files/line_reader.h"
#include "os/range.h"

namespace nv::os {

struct MapsLine {
  ByteRange range;
  int protection;
  bool is_shared;
  size_t offset;
  uint64_t inode;  // 0 for none.
  std::string_view path;

  static MapsLine parse(std::string_view line);
  bool is_vdso() const { return path.starts_with("[vvar") || path == "[vdso]"; }  // With its data.
};

class MapsReader : public LineReader {
 public:
  using LineReader::LineReader;
  std::optional<MapsLine> next() {
    const std::optional<std::string_view> line = LineReader::next();
    return line ? std::optional(MapsLine::parse(*line)) : std::nullopt;
  }
};

}  // namespace nv::os

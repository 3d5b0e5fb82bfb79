#include "os/files/line_reader.h"

#include <fcntl.h>

#include <cstring>

#include "os/text.h"

namespace nv::os {

LineReader::LineReader(const char* path) { file_.open(path, O_RDONLY); }

std::optional<std::string_view> LineReader::next() {
  for (;;) {
    std::string_view rest(buffer_ + begin_, end_ - begin_);
    if (rest.find('\n') == std::string_view::npos && rest.size() < sizeof buffer_) {
      std::memmove(buffer_, rest.data(), rest.size());
      begin_ = 0;
      end_ = rest.size();
      const long count = file_.call(SYS_read, buffer_ + end_, sizeof buffer_ - end_);
      if (count > 0) {
        end_ += count;
        continue;
      }
      if (end_ == 0) return std::nullopt;
      rest = {buffer_, end_};
    }
    const std::string_view line = take_until(rest, '\n');
    begin_ = end_ - rest.size();
    return line;
  }
}

}  // namespace nv::os

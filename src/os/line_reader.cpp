#include "os/line_reader.h"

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

ProcessStatus::ProcessStatus(long pid) {
  LineReader reader(pid == 0 ? "/proc/self/stat" : Text::of("/proc/", pid, "/stat").c_str());
  std::string_view line = reader.next().value_or("");
  // The second field is the name, which may hold spaces and brackets.
  const size_t name_end = line.rfind(") ");
  if (name_end == std::string_view::npos) return;
  line.remove_prefix(name_end + 2);
  for (size_t field = 3; field < std::size(fields_) && !line.empty(); ++field) {
    std::string_view word = take_until(line, ' ');
    fields_[field] = take_number(word);
  }
}

}  // namespace nv::os

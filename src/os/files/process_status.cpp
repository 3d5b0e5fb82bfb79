#include "os/files/process_status.h"

#include <fcntl.h>

#include "os/files/file.h"
#include "os/text.h"

namespace nv::os {

ProcessStatus::ProcessStatus(long pid) {
  char text[2 * kKiB];
  File file;
  if (file.open(pid == 0 ? "/proc/self/stat" : Text::of("/proc/", pid, "/stat").c_str(), O_RDONLY) != 0)
    return;
  parse(&text[0], file.call(SYS_read, &text[0], sizeof text));
}

ProcessStatus ProcessStatus::read_from(long descriptor) {
  char text[2 * kKiB];
  ProcessStatus status;
  status.parse(&text[0], sys(SYS_pread64, descriptor, &text[0], sizeof text, 0));
  return status;
}

void ProcessStatus::parse(const char* text, long size) {
  std::string_view line(text, std::max(size, 0L));
  // The second field is the name, which may hold spaces, brackets and newlines.
  const size_t name_end = line.rfind(") ");
  if (name_end == std::string_view::npos) return;
  line.remove_prefix(name_end + 2);
  for (size_t field = 3; field < std::size(fields_) && !line.empty(); ++field) {
    std::string_view word = take_until(line, ' ');
    fields_[field] = field == kState ? word[0] : take_number(word);
  }
}

}  // namespace nv::os

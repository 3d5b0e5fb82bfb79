#include "os/process_status.h"

#include "os/line_reader.h"
#include "os/text.h"

namespace nv::os {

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

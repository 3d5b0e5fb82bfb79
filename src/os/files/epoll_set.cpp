#include "os/files/epoll_set.h"

#include <sys/stat.h>

#include "os/files/line_reader.h"
#include "os/syscall.h"
#include "os/text.h"

namespace nv::os {
namespace {

uint64_t take_epoll_field(std::string_view& line, std::string_view name, int base) {
  line.remove_prefix(std::min(line.find(name), line.size()));
  line.remove_prefix(std::min(line.find_first_not_of(' ', name.size()), line.size()));
  return take_number(line, base);
}

}  // namespace

bool EpollMember::is_current() const {
  struct stat status {};
  return sys(SYS_fstat, descriptor, &status) == 0 && (inode == 0 || inode == status.st_ino);
}

void list_epoll_set(int set, Array<EpollMember>& members) {
  LineReader info(Text::of("/proc/thread-self/fdinfo/", set).c_str());
  while (std::optional<std::string_view> line = info.next()) {
    if (!line->starts_with("tfd:")) continue;
    EpollMember member{};
    member.descriptor = static_cast<int>(take_epoll_field(*line, "tfd:", 10));
    member.events = static_cast<uint32_t>(take_epoll_field(*line, "events:", 16));
    member.data = take_epoll_field(*line, "data:", 16);
    member.inode = take_epoll_field(*line, "ino:", 16);
    members.push_back(member);
  }
}

}  // namespace nv::os

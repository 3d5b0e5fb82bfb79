#include "os/files/proc.h"

#include <sys/stat.h>

namespace nv::os {
namespace {

// Takes the number that follows the name.
uint64_t take_field(std::string_view& line, std::string_view name, int base) {
  line = from(line, line.find(name));
  line = from(line, line.find_first_not_of(" \t", name.size()));
  return take_number(line, base);
}

}  // namespace

Text proc_directory(pid_t process) {
  return process == 0 ? Text::of("/proc/thread-self/") : Text::of("/proc/", process, "/");
}

Text kind_of_descriptor(int descriptor, pid_t process) {
  char kind[32];
  const long size =
      sys(SYS_readlink, proc_directory(process).add("fd/", descriptor).c_str(), &kind[0], sizeof kind);
  return Text::of(std::string_view(&kind[0], std::max(size, 0L)));
}

std::optional<uint64_t> read_fact(int descriptor, std::string_view label, int base, pid_t process) {
  std::optional<uint64_t> number;
  const auto take = [&](std::string_view text) { number = take_field(text, "", base); };
  for_each_fact(descriptor, label, take, process);
  return number;
}

bool EpollMember::is_current() const {
  struct stat status {};
  return sys(SYS_fstat, descriptor, &status) == 0 && (inode == 0 || inode == status.st_ino);
}

// A line is like "tfd: 5 events: 19 data: 7f00 pos:0 ino:3e8 ...".
void list_epoll_set(int set, Array<EpollMember>& members) {
  for_each_fact(set, "tfd:", [&](std::string_view line) {
    members.push_back({static_cast<int>(take_field(line, "", 10)),
                       static_cast<uint32_t>(take_field(line, "events:", 16)), take_field(line, "data:", 16),
                       take_field(line, "ino:", 16)});
  });
}

}  // namespace nv::os

#include "process/calls/replacing.h"

#include "os/memory.h"

namespace nv::process {

uint64_t take_field(std::string_view& text, int base) {
  text.remove_prefix(std::min(text.find_first_not_of(" \t"), text.size()));
  const uint64_t number = os::take_number(text, base);
  os::take_until(text, ':');
  return number;
}

void replace_descriptor(int descriptor, int replacement, bool keep_epoll) {
  struct Watch {
    int set;
    epoll_event event;
  };
  os::ScopedArray<Watch> watches;
  const auto find_watches = [&](int set) {
    for_each_watch(set, [&](int watched, const epoll_event& event) {
      if (watched == descriptor) watches.push_back({set, event});
    });
  };
  if (keep_epoll) for_each_descriptor_of("anon_inode:[eventpoll]", find_watches);

  os::sys(SYS_fcntl, replacement, F_SETFL, os::sys(SYS_fcntl, descriptor, F_GETFL) & O_NONBLOCK);
  const bool close_on_exec = (os::sys(SYS_fcntl, descriptor, F_GETFD) & FD_CLOEXEC) != 0;
  for (const Watch& watch : watches) os::sys(SYS_epoll_ctl, watch.set, EPOLL_CTL_DEL, descriptor, nullptr);
  os::sys(SYS_dup3, replacement, descriptor, close_on_exec ? O_CLOEXEC : 0);
  os::sys(SYS_close, replacement);
  for (const Watch& watch : watches)
    os::sys(SYS_epoll_ctl, watch.set, EPOLL_CTL_ADD, descriptor, &watch.event);
}

}  // namespace nv::process

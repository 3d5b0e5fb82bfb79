// Epoll sets, with what they watch.
#include <sys/epoll.h>

#include "features/resume/descriptors/kinds.h"

namespace nv::resume {
namespace {

bool is_epoll(const Found& found) { return found.path.view() == "anon_inode:[eventpoll]"; }

struct Watch {
  int descriptor;
  epoll_event event;
};

void attach_watch(int descriptor, Watch watch) {
  os::sys(SYS_epoll_ctl, descriptor, EPOLL_CTL_ADD, watch.descriptor, &watch.event);
}

void save_epoll(const Found& found, Description& description) {
  os::ScopedArray<os::EpollMember> members;
  os::list_epoll_set(found.number, members);
  for (const auto& [watched, events, data, inode] : members) {
    if (os::sys(SYS_fcntl, watched, F_GETFD) < 0)
      description.cannot_resume(os::Text::of("an epoll set that watches a descriptor that has been closed"));
    description.attach_later<attach_watch>(found.number, Watch{watched, {events, {.u64 = data}}});
  }
}

long reopen_epoll(int /*flags*/, Rebuilding& /*rebuilding*/) {
  return os::sys(SYS_epoll_create1, EPOLL_CLOEXEC);
}

}  // namespace

constexpr Kind kEpoll{is_epoll, save_epoll, reopen_epoll};

}  // namespace nv::resume

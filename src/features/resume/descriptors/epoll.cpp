// Epoll sets, with what they watch.
#include <sys/epoll.h>

#include "features/resume/descriptors/kinds.h"
#include "process/calls/replacing.h"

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
  process::for_each_watch(found.number, [&](int watched, const epoll_event& event) {
    if (os::sys(SYS_fcntl, watched, F_GETFD) < 0)
      description.cannot_resume(os::Text::of("an epoll set that watches a descriptor that has been closed"));
    description.attach_later<attach_watch>(found.number, Watch{watched, event});
  });
}

long reopen_epoll(int /*flags*/, Rebuilding& /*rebuilding*/) {
  return os::sys(SYS_epoll_create1, EPOLL_CLOEXEC);
}

}  // namespace

constexpr Kind kEpoll{is_epoll, save_epoll, reopen_epoll};

}  // namespace nv::resume

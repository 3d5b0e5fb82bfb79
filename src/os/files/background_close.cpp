#include "os/files/background_close.h"

#include <sys/socket.h>

#include <cstring>

namespace nv::os {

// One end of a pair of sockets is sent to itself, along with the file. The kernel's collector of such
// cycles drops both, on a thread of its own, once the other end is closed.
long hold_for_background_close(const File& file) {
  int ends[2] = {};
  if (const long result = sys(SYS_socketpair, AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0, ends); result != 0)
    return result;
  const auto send = [](int through, int first, int second) {
    const int sent[] = {first, second};
    alignas(cmsghdr) char control[CMSG_SPACE(sizeof sent)] = {};
    const cmsghdr header{CMSG_LEN(sizeof sent), SOL_SOCKET, SCM_RIGHTS};
    std::memcpy(control, &header, sizeof header);
    std::memcpy(control + CMSG_LEN(0), sent, sizeof sent);
    msghdr message{};
    message.msg_control = control;
    message.msg_controllen = sizeof control;
    return sys(SYS_sendmsg, through, &message, MSG_DONTWAIT);
  };
  // The second message keeps the cycle reachable, and so uncollected, while the first end is open.
  long result = send(ends[1], ends[1], ends[1]);
  if (result == 0) result = send(ends[0], ends[1], file.number());
  sys(SYS_close, ends[1]);
  if (result != 0) sys(SYS_close, ends[0]);
  return result != 0 ? result : ends[0];
}

}  // namespace nv::os

// The ends of the job's own socket pairs, with the messages that wait for them.
#include <poll.h>
#include <sys/socket.h>

#include "features/resume/descriptors/kinds.h"
#include "features/resume/descriptors/marks.h"

namespace nv::resume {
namespace {

bool is_socket_pair(const Found& found) {
  return S_ISSOCK(found.status.st_mode) && mark_of(found.number).pair != 0;
}

struct PairEnd {
  uint32_t pair;
  int type;
  bool has_ended;  // Its peer will send no more.
};

void set_option(long socket, int name, int value) {
  os::sys(SYS_setsockopt, socket, SOL_SOCKET, name, &value, sizeof value);
}

// With an offset for peeking, the messages can be read one after another and stay where they are.
void save_socket_pair(const Found& found, Description& description) {
  pollfd state{found.number, POLLRDHUP, 0};
  os::sys(SYS_poll, &state, 1, 0);
  const PairEnd end{mark_of(found.number).pair, option_of(found.number, SO_TYPE),
                    (state.revents & POLLRDHUP) != 0};
  description.descriptors.put(end);
  const int offset = option_of(found.number, SO_PEEK_OFF);
  set_option(found.number, SO_PEEK_OFF, 0);
  const os::ScopedArray<char> buffer(16 * kMiB);
  for (;;) {
    iovec part{buffer.begin(), buffer.size()};
    msghdr message{nullptr, 0, &part, 1, nullptr, 0, 0};
    const long count = os::sys(SYS_recvmsg, found.number, &message, MSG_PEEK | MSG_DONTWAIT);
    if (count < 0 || (count == 0 && end.type != SOCK_DGRAM)) break;
    if ((message.msg_flags & MSG_CTRUNC) != 0)
      description.cannot_resume(os::Text::of("a descriptor on its way through a socket"));
    description.descriptors.put(true);
    description.descriptors.put_bytes({buffer.begin(), static_cast<size_t>(count)});
  }
  description.descriptors.put(false);
  set_option(found.number, SO_PEEK_OFF, offset);
  save_options(found.number, description);
}

long reopen_socket_pair(int /*flags*/, Rebuilding& rebuilding) {
  Reader& reader = rebuilding.descriptors;
  const auto end = reader.take<PairEnd>();
  std::array<int, 2>& ends = rebuilding.objects[uint64_t{1} << 62 | end.pair / 2];
  if (ends[0] == 0) {
    if (const long result = os::sys(SYS_socketpair, AF_UNIX, end.type | SOCK_CLOEXEC, 0, &ends); result != 0)
      return result;
    for (int& each : ends) ++each;
  }
  const int own = ends[end.pair % 2] - 1;
  const int peer = ends[1 - end.pair % 2] - 1;
  while (reader.take<bool>()) {
    for (std::string_view bytes = reader.take_bytes();;) {
      const long count = os::sys(SYS_sendto, peer, bytes.data(), bytes.size(), MSG_DONTWAIT, nullptr, 0);
      if (count == std::ssize(bytes)) break;
      // The program may have made the buffer larger, and the kernel doubles what it is given.
      const int room = option_of(peer, SO_SNDBUF);
      set_option(peer, SO_SNDBUF, room);
      if (option_of(peer, SO_SNDBUF) == room) return -ENOBUFS;
      bytes.remove_prefix(std::max(count, 0L));
    }
  }
  if (end.has_ended) os::sys(SYS_shutdown, peer, SHUT_WR);
  restore_options(own, reader);
  return rebuilding.hand_out(own);
}

}  // namespace

constexpr Kind kSocketPair{is_socket_pair, save_socket_pair, reopen_socket_pair};

}  // namespace nv::resume

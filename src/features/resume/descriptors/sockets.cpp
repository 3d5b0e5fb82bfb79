// Sockets. Those that listen, or are only bound, come back; so do the job's own pairs. A connection looks
// reset.
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <sys/socket.h>
#include <sys/un.h>

#include "features/resume/descriptors/marks.h"
#include "features/resume/descriptors/socket_options.h"
#include "features/resume/image/description.h"
#include "features/resume/paths.h"
#include "features/resume/undo/aside.h"

namespace nv::resume {
namespace {

struct OptionName {
  int level;
  int name;
};

// What accepted connections inherit is among them.
constexpr OptionName kSocketOptions[] = {{SOL_SOCKET, SO_REUSEADDR}, {SOL_SOCKET, SO_REUSEPORT},
                                         {SOL_SOCKET, SO_KEEPALIVE}, {SOL_SOCKET, SO_BROADCAST},
                                         {SOL_SOCKET, SO_LINGER},    {SOL_SOCKET, SO_RCVTIMEO},
                                         {SOL_SOCKET, SO_SNDTIMEO},  {SOL_SOCKET, SO_PASSCRED},
                                         {IPPROTO_TCP, TCP_NODELAY}, {IPPROTO_IPV6, IPV6_V6ONLY}};

struct SocketOptions {
  struct Value {
    socklen_t size;
    std::byte bytes[16];
  };
  std::array<Value, std::size(kSocketOptions)> values;

  void read(int socket) {
    for (size_t i = 0; i < values.size(); ++i) {
      Value& value = values[i];
      value.size = sizeof value.bytes;
      if (os::sys(SYS_getsockopt, socket, kSocketOptions[i].level, kSocketOptions[i].name, &value.bytes,
                  &value.size) != 0)
        value.size = 0;
    }
  }
  void apply(long socket) const {
    for (size_t i = 0; i < values.size(); ++i) {
      if (values[i].size != 0)
        os::sys(SYS_setsockopt, socket, kSocketOptions[i].level, kSocketOptions[i].name, &values[i].bytes,
                values[i].size);
    }
  }
};

struct SocketAddress {
  sockaddr_storage storage;
  socklen_t size;

  void read(long call, int socket) {
    size = sizeof storage;
    if (os::sys(call, socket, &storage, &size) != 0) size = 0;
  }
  sockaddr_un& local() { return reinterpret_cast<sockaddr_un&>(storage); }
  bool has_path() {
    return storage.ss_family == AF_UNIX && size > sizeof(sa_family_t) && local().sun_path[0] != '\0';
  }
  // The port lies at the same place in both kinds of Internet address.
  bool is_bound() const {
    return storage.ss_family == AF_UNIX ? size > sizeof(sa_family_t)
                                        : reinterpret_cast<const sockaddr_in&>(storage).sin_port != 0;
  }
};

struct Socket {
  int domain;
  int type;
  int protocol;
  bool listens;
  bool is_connection;
  SocketOptions options;
  SocketAddress own;
  SocketAddress peer;
  int backlog = SOMAXCONN;
};

struct PairEnd {
  uint32_t pair;
  int type;
  bool has_ended;  // Its peer will send no more.
  SocketOptions options;
};

int option_of(int socket, int name) {
  int value = 0;
  socklen_t size = sizeof value;
  os::sys(SYS_getsockopt, socket, SOL_SOCKET, name, &value, &size);
  return value;
}

void set_option(long socket, int name, int value) {
  os::sys(SYS_setsockopt, socket, SOL_SOCKET, name, &value, sizeof value);
}

// Linux resets the peer of a local socket that is closed with data unread.
long make_reset_connection(int type) {
  std::array<int, 2> ends{};
  if (const long result = os::sys(SYS_socketpair, AF_UNIX, type | SOCK_CLOEXEC, 0, &ends); result != 0)
    return result;
  os::sys(SYS_write, ends[0], "", 1);
  os::sys(SYS_close, ends[1]);
  return ends[0];
}

os::Text describe_address(SocketAddress& address) {
  if (address.storage.ss_family == AF_UNIX)
    return os::Text::of(&address.local().sun_path[address.has_path() ? 0 : 1]);
  return os::Text::of("port ", __builtin_bswap16(reinterpret_cast<sockaddr_in&>(address.storage).sin_port));
}

// The threads of the run that was killed may linger, and the file of a local socket does.
void bind_again(int socket, SocketAddress& address) {
  if (address.has_path()) {
    os::Text path = os::Text::of(&address.local().sun_path[0]);
    if (follow_move(path) && path.view().size() < sizeof address.local().sun_path) {
      std::memcpy(address.local().sun_path, path.c_str(), path.view().size() + 1);
      address.size = sizeof(sockaddr_un);
    }
    if (struct stat status{}; os::sys(SYS_lstat, path.c_str(), &status) == 0 && S_ISSOCK(status.st_mode))
      os::sys(SYS_unlink, path.c_str());
  }
  for (const Duration deadline = os::now() + settings->wait;; os::sleep_for(1ms)) {
    const long result = os::sys(SYS_bind, socket, &address.storage, address.size);
    if (result == 0) return;
    if (result != -EADDRINUSE || os::now() >= deadline)
      refuse("its socket cannot be bound to ", describe_address(address), ": ", os::Errno{result});
  }
}

}  // namespace

void describe_socket(const Found& found, Description& description) {
  const int number = found.number;
  Socket socket{option_of(number, SO_DOMAIN),
                option_of(number, SO_TYPE),
                option_of(number, SO_PROTOCOL),
                option_of(number, SO_ACCEPTCONN) != 0,
                false,
                {},
                {},
                {}};
  if (socket.domain != AF_UNIX && socket.domain != AF_INET && socket.domain != AF_INET6)
    return description.cannot_resume(os::Text::of("a socket of the address family ", socket.domain));
  // For a socket that listens, TCP gives the backlog in this field.
  tcp_info facts{};
  if (socklen_t size = sizeof facts;
      socket.listens && os::sys(SYS_getsockopt, number, IPPROTO_TCP, TCP_INFO, &facts, &size) == 0)
    socket.backlog = static_cast<int>(facts.tcpi_sacked);
  socket.options.read(number);
  socket.own.read(SYS_getsockname, number);
  socket.peer.read(SYS_getpeername, number);
  // One that is connecting, or has been reset, has no peer. One that has done neither says that it is hung
  // up.
  pollfd state{number, POLLIN, 0};
  os::sys(SYS_poll, &state, 1, 0);
  socket.is_connection =
      socket.type != SOCK_DGRAM && !socket.listens && (socket.peer.size != 0 || state.revents != POLLHUP);
  description.descriptors.put(socket);
  describe_set_options(number, description);
}

long rebuild_socket(int /*flags*/, Rebuilding& rebuilding) {
  auto socket = rebuilding.descriptors.take<Socket>();
  const SetOptions set_options(rebuilding.descriptors);
  if (socket.is_connection) return make_reset_connection(socket.type);
  Opened made(os::sys(SYS_socket, socket.domain, socket.type | SOCK_CLOEXEC, socket.protocol));
  if (!made.is_open()) return made.number();
  socket.options.apply(made.number());
  set_options.apply(made.number());
  if (socket.own.is_bound()) bind_again(made.number(), socket.own);
  if (socket.peer.size != 0) made.call(SYS_connect, &socket.peer.storage, socket.peer.size);
  const long result = socket.listens ? made.call(SYS_listen, socket.backlog) : 0;
  return result != 0 ? result : made.release();
}

// With an offset for peeking, the messages can be read one after another and stay where they are.
void describe_pair_end(const Found& found, Description& description) {
  pollfd state{found.number, POLLRDHUP, 0};
  os::sys(SYS_poll, &state, 1, 0);
  PairEnd end{
      mark_of(found.number).pair, option_of(found.number, SO_TYPE), (state.revents & POLLRDHUP) != 0, {}};
  end.options.read(found.number);
  description.descriptors.put(end);
  describe_set_options(found.number, description);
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
}

long rebuild_pair_end(int /*flags*/, Rebuilding& rebuilding) {
  Reader& reader = rebuilding.descriptors;
  const auto end = reader.take<PairEnd>();
  const SetOptions set_options(reader);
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
  end.options.apply(own);
  set_options.apply(own);
  return rebuilding.hand_out(own);
}

}  // namespace nv::resume

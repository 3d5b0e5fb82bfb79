// Sockets. Those that listen, or are only bound, come back. A connection looks reset.
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <sys/socket.h>
#include <sys/un.h>

#include "features/resume/descriptors/kinds.h"
#include "features/resume/descriptors/marks.h"
#include "features/resume/paths.h"
#include "features/resume/undo/aside.h"
#include "os/files/status.h"

namespace nv::resume {
namespace {

bool is_socket(const Found& found) {
  return S_ISSOCK(found.status.st_mode) && mark_of(found.number).pair == 0;
}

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
  bool is_connection = false;
  SocketAddress own{};
  SocketAddress peer{};
  int backlog = SOMAXCONN;
};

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
    if (S_ISSOCK(os::link_status_at(path.c_str()).st_mode)) os::sys(SYS_unlink, path.c_str());
  }
  long result = 0;
  os::poll_until(
      [&] { return (result = os::sys(SYS_bind, socket, &address.storage, address.size)) != -EADDRINUSE; },
      settings->wait);
  if (result != 0)
    refuse("its socket cannot be bound to ", describe_address(address), ": ", os::Errno{result});
}

void save_socket(const Found& found, Description& description) {
  const int number = found.number;
  Socket socket{option_of(number, SO_DOMAIN), option_of(number, SO_TYPE), option_of(number, SO_PROTOCOL),
                option_of(number, SO_ACCEPTCONN) != 0};
  if (socket.domain != AF_UNIX && socket.domain != AF_INET && socket.domain != AF_INET6)
    return description.cannot_resume(os::Text::of("a socket of the address family ", socket.domain));
  // For a socket that listens, TCP gives the backlog in this field.
  tcp_info facts{};
  if (socklen_t size = sizeof facts;
      socket.listens && os::sys(SYS_getsockopt, number, IPPROTO_TCP, TCP_INFO, &facts, &size) == 0)
    socket.backlog = static_cast<int>(facts.tcpi_sacked);
  socket.own.read(SYS_getsockname, number);
  socket.peer.read(SYS_getpeername, number);
  // One that is connecting, or has been reset, has no peer. One that has done neither says that it is hung
  // up.
  pollfd state{number, POLLIN, 0};
  os::sys(SYS_poll, &state, 1, 0);
  socket.is_connection =
      socket.type != SOCK_DGRAM && !socket.listens && (socket.peer.size != 0 || state.revents != POLLHUP);
  description.descriptors.put(socket);
  if (!socket.is_connection) save_options(number, description);
}

long reopen_socket(int /*flags*/, Rebuilding& rebuilding) {
  auto socket = rebuilding.descriptors.take<Socket>();
  if (socket.is_connection) return make_reset_connection(socket.type);
  Opened made(os::sys(SYS_socket, socket.domain, socket.type | SOCK_CLOEXEC, socket.protocol));
  if (!made.is_open()) return made.number();
  restore_options(made.number(), rebuilding.descriptors);
  if (socket.own.is_bound()) bind_again(made.number(), socket.own);
  if (socket.peer.size != 0) made.call(SYS_connect, &socket.peer.storage, socket.peer.size);
  const long result = socket.listens ? made.call(SYS_listen, socket.backlog) : 0;
  return result != 0 ? result : made.release();
}

}  // namespace

constexpr Kind kSocket{is_socket, save_socket, reopen_socket};

}  // namespace nv::resume

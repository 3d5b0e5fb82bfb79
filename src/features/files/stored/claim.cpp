#include "features/files/stored/claim.h"

#include <sys/socket.h>
#include <sys/un.h>

#include "os/files/opened.h"

namespace nv::files {
namespace {

// Sharers have a name each. Any beyond these go unseen, behind all the others.
constexpr int kShares = 256;

sockaddr_un abstract_address(const os::Text& name) {
  sockaddr_un address{AF_UNIX, {}};
  std::ranges::copy(name.view(), address.sun_path + 1);
  return address;
}

sockaddr_un address_of_share(Inode inode, int share) {
  return abstract_address(os::Text::of("nvthreads:share:", inode.device, ":", inode.number, ":", share));
}

}  // namespace

bool claim(Inode inode, os::File& socket, Duration wait) {
  const os::Opened made(os::sys(SYS_socket, AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0));
  if (!made.is_open()) return true;
  const sockaddr_un address =
      abstract_address(os::Text::of("nvthreads:file:", inode.device, ":", inode.number));
  long result = 0;
  os::poll_until([&] { return (result = made.call(SYS_bind, &address, sizeof address)) != -EADDRINUSE; },
                 wait);
  if (result == 0) socket.duplicate(made.number());
  return result != -EADDRINUSE;
}

bool claim(const char* path, os::File& socket, Duration wait) {
  const std::optional<Inode> inode = Inode::at(path);
  return !inode || claim(*inode, socket, wait);
}

void share_claim(Inode inode, os::File& socket) {
  const os::Opened made(os::sys(SYS_socket, AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0));
  if (!made.is_open()) return;
  long result = -EADDRINUSE;
  for (int share = 0; share < kShares && result == -EADDRINUSE; ++share) {
    const sockaddr_un address = address_of_share(inode, share);
    result = made.call(SYS_bind, &address, sizeof address);
  }
  if (result == 0) socket.duplicate(made.number());
}

// Connecting a datagram socket sends nothing, and succeeds only if the name is bound.
bool has_sharers(Inode inode, size_t least) {
  const os::Opened made(os::sys(SYS_socket, AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0));
  if (!made.is_open()) return false;
  size_t found = 0;
  for (int share = 0; share < kShares && found < least; ++share) {
    const sockaddr_un address = address_of_share(inode, share);
    if (made.call(SYS_connect, &address, sizeof address) == 0) ++found;
  }
  return found == least;
}

}  // namespace nv::files

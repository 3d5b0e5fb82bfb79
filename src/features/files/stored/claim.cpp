#include "features/files/stored/claim.h"

#include <sys/socket.h>
#include <sys/un.h>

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
  const long descriptor = os::sys(SYS_socket, AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
  if (os::failed(descriptor)) return true;
  const sockaddr_un address =
      abstract_address(os::Text::of("nvthreads:file:", inode.device, ":", inode.number));
  const Duration deadline = os::now() + wait;
  long result = 0;
  while ((result = os::sys(SYS_bind, descriptor, &address, sizeof address)) == -EADDRINUSE &&
         os::now() < deadline)
    os::sleep_for(1ms);
  if (result == 0) socket.duplicate(static_cast<int>(descriptor));
  os::sys(SYS_close, descriptor);
  return result != -EADDRINUSE;
}

void share_claim(Inode inode, os::File& socket) {
  const long descriptor = os::sys(SYS_socket, AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0);
  if (os::failed(descriptor)) return;
  long result = -EADDRINUSE;
  for (int share = 0; share < kShares && result == -EADDRINUSE; ++share) {
    const sockaddr_un address = address_of_share(inode, share);
    result = os::sys(SYS_bind, descriptor, &address, sizeof address);
  }
  if (result == 0) socket.duplicate(static_cast<int>(descriptor));
  os::sys(SYS_close, descriptor);
}

// Connecting a datagram socket sends nothing, and succeeds only if the name is bound.
bool has_sharers(Inode inode, size_t least) {
  const long descriptor = os::sys(SYS_socket, AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0);
  if (os::failed(descriptor)) return false;
  size_t found = 0;
  for (int share = 0; share < kShares && found < least; ++share) {
    const sockaddr_un address = address_of_share(inode, share);
    if (os::sys(SYS_connect, descriptor, &address, sizeof address) == 0) ++found;
  }
  os::sys(SYS_close, descriptor);
  return found == least;
}

}  // namespace nv::files

#include "files/claim.h"

#include <sys/socket.h>
#include <sys/un.h>

namespace nv::files {

bool claim(Inode inode, os::File& socket, Duration wait) {
  const long descriptor = os::sys(SYS_socket, AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
  if (os::failed(descriptor)) return true;
  const os::Text name = os::Text::of("nvthreads:file:", inode.device, ":", inode.number);
  sockaddr_un address{AF_UNIX, {}};
  std::ranges::copy(name.view(), address.sun_path + 1);
  const Duration deadline = os::now() + wait;
  long result = 0;
  while ((result = os::sys(SYS_bind, descriptor, &address, sizeof address)) == -EADDRINUSE &&
         os::now() < deadline)
    os::sleep_for(1ms);
  if (result == 0) socket.duplicate(static_cast<int>(descriptor));
  os::sys(SYS_close, descriptor);
  return result != -EADDRINUSE;
}

}  // namespace nv::files

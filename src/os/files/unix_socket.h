// What the kernel knows of a Unix socket; see sock_diag(7).
#pragma once

#include <cstdint>
#include <optional>

namespace nv::os {

// The numbers are inodes, or 0.
struct UnixSocket {
  bool has_peer = false;
  uint32_t peer = 0;  // A peer that is closed, or not yet accepted, has none.
  uint32_t file = 0;  // That it is bound to.
};

// Nothing if the kernel will not say, or the socket is in another network namespace.
std::optional<UnixSocket> look_up_unix_socket(uint32_t inode);

}  // namespace nv::os

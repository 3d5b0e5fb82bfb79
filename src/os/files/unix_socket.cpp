#include "os/files/unix_socket.h"

#include <linux/netlink.h>
#include <linux/sock_diag.h>
#include <linux/unix_diag.h>
#include <sys/socket.h>

#include <cstring>

#include "os/files/opened.h"
#include "os/range.h"
#include "os/syscall.h"

namespace nv::os {
namespace {

struct Request {
  nlmsghdr header;
  unix_diag_req body;
};

struct Answer {
  nlmsghdr header;
  unix_diag_msg body;
  std::byte attributes[128];
};

// Returns the answer's size, or an error.
long ask(const Request& request, Answer& answer) {
  const Opened socket(sys(SYS_socket, AF_NETLINK, SOCK_DGRAM | SOCK_CLOEXEC, NETLINK_SOCK_DIAG));
  const long sent = socket.call(SYS_sendto, &request, sizeof request, 0, nullptr, 0);
  return failed(sent) ? sent
                      : socket.call(SYS_recvfrom, &answer, sizeof answer, MSG_DONTWAIT, nullptr, nullptr);
}

}  // namespace

std::optional<UnixSocket> look_up_unix_socket(uint32_t inode) {
  constexpr uint32_t kAll = ~0U;
  const Request request{{sizeof request, SOCK_DIAG_BY_FAMILY, NLM_F_REQUEST, 0, 0},
                        {AF_UNIX, 0, 0, kAll, inode, UDIAG_SHOW_PEER | UDIAG_SHOW_VFS, {kAll, kAll}}};
  Answer answer{};
  const long size = ask(request, answer) - static_cast<long>(offsetof(Answer, attributes));
  if (size < 0 || answer.header.nlmsg_type != SOCK_DIAG_BY_FAMILY) return std::nullopt;
  // Both attributes begin with an inode.
  struct {
    nlattr header;
    uint32_t inode;
  } attribute{};
  UnixSocket found;
  for (size_t offset = 0; offset + sizeof attribute <= static_cast<size_t>(size);) {
    std::memcpy(&attribute, answer.attributes + offset, sizeof attribute);
    found.has_peer |= attribute.header.nla_type == UNIX_DIAG_PEER;
    if (attribute.header.nla_type == UNIX_DIAG_PEER) found.peer = attribute.inode;
    if (attribute.header.nla_type == UNIX_DIAG_VFS) found.file = attribute.inode;
    offset += align_up(std::max<size_t>(attribute.header.nla_len, sizeof(nlattr)), NLA_ALIGNTO);
  }
  return found;
}

}  // namespace nv::os

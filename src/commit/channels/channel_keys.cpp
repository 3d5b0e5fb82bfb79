#include "commit/channels/channel_keys.h"

#include <linux/major.h>
#include <netinet/in.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>
#include <sys/un.h>

#include "os/files/line_reader.h"
#include "os/files/proc.h"
#include "os/files/unix_socket.h"
#include "process/signals/signalfd.h"
#include "store/checksum.h"

namespace nv::commit {
namespace {

enum class Kind : uint8_t {
  kUnknown,
  kSink,  // Nothing that is written comes back, as with /dev/null.
  kFile,
  kPipe,
  kSocket,
  kEventfd,
  kTimer,
  kProcess,
  kTerminal,
  kTerminalMaster,
  kFileWatch,
  kEpollSet,
};

struct Identity {
  Kind kind = Kind::kUnknown;
  Key key = 0;  // The same for all of its descriptors.
  uint64_t device = 0;
  uint64_t inode = 0;
};

Kind kind_of_device(dev_t device) {
  constexpr unsigned kMasterMinor = 2;
  constexpr unsigned kNullToUrandom = 1 << 3 | 1 << 5 | 1 << 7 | 1 << 8 | 1 << 9;
  const unsigned family = major(device);
  const unsigned member = minor(device);
  if (family == MEM_MAJOR)
    return member < 32 && (kNullToUrandom >> member & 1) != 0 ? Kind::kSink : Kind::kFile;
  if (family == TTYAUX_MAJOR) return member == kMasterMinor ? Kind::kTerminalMaster : Kind::kTerminal;
  const bool is_terminal = family == TTY_MAJOR || family - UNIX98_PTY_SLAVE_MAJOR < UNIX98_PTY_MAJOR_COUNT;
  return is_terminal ? Kind::kTerminal : Kind::kUnknown;
}

// These all share one inode.
Identity identify_anonymous(int descriptor) {
  os::LineReader info(os::Text::of("/proc/thread-self/fdinfo/", descriptor).c_str());
  while (std::optional<std::string_view> line = info.next()) {
    const std::string_view field = os::take_until(*line, ' ');
    if (field == "eventfd-id:")
      return {Kind::kEventfd, key_of_channel(Channel::kEventfd, os::take_number(*line))};
    if (field == "clockid:") return {Kind::kTimer, key_of_channel(Channel::kTimers)};
    if (field.starts_with("Pid:")) return {Kind::kProcess, key_of_channel(Channel::kAnySignal)};
    if (field == "inotify") return {Kind::kFileWatch, key_of_channel(Channel::kAnyFile)};
    if (field == "tfd:") return {Kind::kEpollSet};
  }
  return {};
}

Identity identify(int descriptor) {
  struct stat status {};
  if (const long result = os::sys(SYS_fstat, descriptor, &status); result != 0)
    return {result == -EBADF ? Kind::kSink : Kind::kUnknown, key_of_channel(Channel::kInode)};
  const auto as = [&](Kind kind) {
    return Identity{kind, key_of_channel(Channel::kInode, status.st_dev, status.st_ino), status.st_dev,
                    status.st_ino};
  };
  switch (status.st_mode & S_IFMT) {
    case S_IFREG:
    case S_IFDIR:
    case S_IFBLK: return as(Kind::kFile);
    case S_IFIFO: return as(Kind::kPipe);
    case S_IFSOCK: return as(Kind::kSocket);
    case S_IFCHR: return as(kind_of_device(status.st_rdev));
    default: return identify_anonymous(descriptor);
  }
}

int option_of(int socket, int name) {
  int value = -1;
  socklen_t size = sizeof value;
  os::sys(SYS_getsockopt, socket, SOL_SOCKET, name, &value, &size);
  return value;
}

// How both sockaddr_in and sockaddr_in6 begin. Hosts are left out: one has many addresses.
struct PortAddress {
  sa_family_t family;
  in_port_t port;
};

in_port_t own_port(int socket) {
  PortAddress address{};
  socklen_t size = sizeof address;
  os::sys(SYS_getsockname, socket, &address, &size);
  return address.port;
}

// Unlike getpeername, this answers while the connection is being made, and after a reset.
in_port_t peers_port(int socket) {
  PortAddress address{};
  socklen_t size = sizeof address;
  os::sys(SYS_getsockopt, socket, SOL_SOCKET, SO_PEERNAME, &address, &size);
  return address.port;
}

Key key_of_connection(int socket, in_port_t peer) {
  const in_port_t own = own_port(socket);
  return key_of_channel(Channel::kConnection, std::min(own, peer), std::max(own, peer));
}

// What never changes about a socket, by its inode. The kernel counts those up, and they have 32 bits.
class SocketFacts {
 public:
  // 0 if it is not known.
  uint32_t find(uint64_t inode) const {
    const uint64_t entry = entries_[inode % entries_.size()].load(std::memory_order_relaxed);
    return entry >> 32 == inode ? static_cast<uint32_t>(entry) : 0;
  }
  void keep(uint64_t inode, uint32_t fact) {
    entries_[inode % entries_.size()].store(inode << 32 | fact, std::memory_order_relaxed);
  }

 private:
  std::array<std::atomic<uint64_t>, 16384> entries_{};
};

struct KnownSockets {
  SocketFacts protocols;
  SocketFacts peers;
};
NV_SHARED_STATE(KnownSockets, known_sockets, /*fork=*/os::kKept, /*resume=*/os::kKept);

enum class Protocol : uint8_t { kOther = 1, kTcp, kUdp, kUnixStream, kUnixDatagram, kNetlink };

Protocol ask_for_protocol(int socket) {
  const int family = option_of(socket, SO_DOMAIN);
  if (family == AF_UNIX)
    return option_of(socket, SO_TYPE) == SOCK_DGRAM ? Protocol::kUnixDatagram : Protocol::kUnixStream;
  if (family == AF_NETLINK) return Protocol::kNetlink;
  if ((family != AF_INET && family != AF_INET6) || option_of(socket, SO_TYPE) == SOCK_RAW)
    return Protocol::kOther;
  const int protocol = option_of(socket, SO_PROTOCOL);
  if (protocol == IPPROTO_UDP) return Protocol::kUdp;
  return protocol == IPPROTO_TCP || protocol == IPPROTO_MPTCP ? Protocol::kTcp : Protocol::kOther;
}

Protocol protocol_of(int socket, const Identity& identity) {
  if (const uint32_t known = known_sockets.protocols.find(identity.inode); known != 0)
    return static_cast<Protocol>(known);
  const Protocol protocol = ask_for_protocol(socket);
  known_sockets.protocols.keep(identity.inode, static_cast<uint32_t>(protocol));
  return protocol;
}

std::string_view name_in(const Destination& destination) {
  constexpr size_t kOffset = offsetof(sockaddr_un, sun_path);
  return {reinterpret_cast<const char*>(&destination.address) + kOffset,
          std::clamp(destination.size, kOffset, sizeof(sockaddr_un)) - kOffset};
}

Key key_of_abstract_name(std::string_view name) {
  std::array<char, align_up(sizeof(sockaddr_un), sizeof(uint64_t))> padded{};
  std::ranges::copy(name, padded.begin());
  return key_of_channel(Channel::kUnixName, store::checksum(std::as_bytes(std::span(padded))));
}

// Many paths lead to one socket's file, so it is known by its inode.
void add_unix_name(std::string_view name, ChannelKeys& keys) {
  if (name.starts_with('\0')) return keys.add(key_of_abstract_name(name));
  struct stat status {};
  if (os::sys(SYS_stat, os::Text::of(name).c_str(), &status) != 0) return keys.add(Channel::kSomeUnixSocket);
  keys.add(Channel::kUnixName, static_cast<uint32_t>(status.st_ino));
}

// The peer has no inode until it has been accepted.
void add_unix_peer(int socket, const Identity& identity, ChannelKeys& keys) {
  if (const uint32_t peer = known_sockets.peers.find(identity.inode); peer != 0)
    return keys.add(Channel::kInode, identity.device, peer);
  const std::optional<os::UnixSocket> found = os::look_up_unix_socket(identity.inode);
  // A datagram socket can be connected again.
  if (found && protocol_of(socket, identity) == Protocol::kUnixStream)
    known_sockets.peers.keep(identity.inode, found->peer);
  if (found && found->peer != 0) return keys.add(Channel::kInode, identity.device, found->peer);
  if (!found || found->has_peer || option_of(socket, SO_ACCEPTCONN) != 0) keys.add(Channel::kSomeUnixSocket);
}

void add_socket_to_send(int socket, const Identity& identity, const Destination& destination,
                        ChannelKeys& keys) {
  keys.add(Channel::kAnySocket);
  PortAddress named{};
  std::memcpy(&named, &destination.address, sizeof named);
  switch (protocol_of(socket, identity)) {
    case Protocol::kTcp:
      if (const in_port_t peer = peers_port(socket); peer != 0) keys.add(key_of_connection(socket, peer));
      if (destination.size != 0) keys.add(Channel::kListenedPort, named.port);
      return;
    case Protocol::kUdp:
      if (const in_port_t peer = peers_port(socket); peer != 0) keys.add(Channel::kDatagramPort, peer);
      if (destination.size != 0) keys.add(Channel::kDatagramPort, named.port);
      return;
    case Protocol::kUnixStream:
    case Protocol::kUnixDatagram:
      if (name_in(destination).empty()) return add_unix_peer(socket, identity, keys);
      return add_unix_name(name_in(destination), keys);
    case Protocol::kNetlink: return keys.add(Channel::kNetlink);
    case Protocol::kOther: return keys.add(Channel::kSomeSocket);
  }
}

void add_unix_to_receive(int socket, const Identity& identity, ChannelKeys& keys) {
  keys.add(Channel::kSomeUnixSocket);
  if (protocol_of(socket, identity) == Protocol::kUnixStream && option_of(socket, SO_ACCEPTCONN) == 0) return;
  Destination own;
  socklen_t size = sizeof own.address;
  os::sys(SYS_getsockname, socket, &own.address, &size);
  own.size = size;
  if (name_in(own).empty()) return;
  if (name_in(own).starts_with('\0')) return keys.add(key_of_abstract_name(name_in(own)));
  const std::optional<os::UnixSocket> found = os::look_up_unix_socket(identity.inode);
  found ? keys.add(Channel::kUnixName, found->file) : keys.add(Channel::kAnySocket);
}

void add_socket_to_receive(int socket, const Identity& identity, ChannelKeys& keys) {
  keys.add(Channel::kSomeSocket);
  switch (protocol_of(socket, identity)) {
    case Protocol::kTcp:
      if (const in_port_t peer = peers_port(socket); peer != 0)
        return keys.add(key_of_connection(socket, peer));
      return keys.add(Channel::kListenedPort, own_port(socket));
    case Protocol::kUdp: return keys.add(Channel::kDatagramPort, own_port(socket));
    case Protocol::kUnixStream:
    case Protocol::kUnixDatagram: return add_unix_to_receive(socket, identity, keys);
    case Protocol::kNetlink: return keys.add(Channel::kNetlink);
    case Protocol::kOther: return keys.add(Channel::kAnySocket);
  }
}

// The kernel allows neither cycles nor more than five levels. Which member was ready can no longer be told.
void add_set_to_receive(int set, bool has_failed, ChannelKeys& keys) {
  os::ScopedArray<os::EpollMember> members;
  os::list_epoll_set(set, members);
  for (const os::EpollMember& member : members)
    member.is_current() ? add_keys_to_receive(member.descriptor, has_failed, keys) : keys.add(Channel::kAny);
}

}  // namespace

// No address has the second bit from the top, and only the heap's keys have the first.
Key key_of_channel(Channel channel, uint64_t first, uint64_t second) {
  const std::array<uint64_t, 3> words{static_cast<uint64_t>(channel) + 1, first, second};
  return store::checksum(std::as_bytes(std::span(words))) >> 2 | Key{1} << 62;
}

void add_keys_to_send(int descriptor, const Destination& destination, ChannelKeys& keys) {
  const Identity identity = identify(descriptor);
  switch (identity.kind) {
    case Kind::kUnknown: return keys.add(Channel::kUnknown);
    case Kind::kSink:
    case Kind::kFileWatch:
    case Kind::kEpollSet: return;
    case Kind::kFile: keys.add(Channel::kAnyFile); return keys.add(identity.key);
    case Kind::kTerminal: return keys.add(Channel::kTerminalOutput);
    case Kind::kTerminalMaster: keys.add(Channel::kTerminalInput); break;
    case Kind::kSocket: add_socket_to_send(descriptor, identity, destination, keys); [[fallthrough]];
    default: keys.add(identity.key);
  }
  keys.add(Channel::kAnyPolled);
}

void add_keys_to_watch(int descriptor, ChannelKeys& keys) {
  const Identity identity = identify(descriptor);
  const bool has_key = identity.kind != Kind::kUnknown && identity.kind != Kind::kEpollSet;
  keys.add(has_key ? identity.key : key_of_channel(Channel::kUnknown));
  keys.add(Channel::kAnyPolled);
}

void add_keys_to_receive(int descriptor, bool has_failed, ChannelKeys& keys) {
  const Identity identity = identify(descriptor);
  if (identity.kind == Kind::kUnknown) return keys.add(Channel::kAny);
  if (identity.kind == Kind::kEpollSet) {
    // The kernel allows no cycles, and five levels.
    return add_set_to_receive(descriptor, has_failed, keys);
  }
  keys.add(identity.key);
  switch (identity.kind) {
    case Kind::kSocket:
      return has_failed ? keys.add(Channel::kAnySocket) : add_socket_to_receive(descriptor, identity, keys);
    case Kind::kTerminalMaster: keys.add(Channel::kTerminalOutput); [[fallthrough]];
    case Kind::kTerminal: return keys.add(Channel::kTerminalInput);
    case Kind::kEventfd:
      // A signalfd is one underneath.
      if (process::signalfd_count != 0) keys.add(Channel::kAnySignal);
      return;
    default: return;
  }
}

}  // namespace nv::commit

#include "features/resume/descriptors/kinds.h"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/socket.h>

#include "features/resume/calls/calls.h"
#include "features/resume/descriptors/marks.h"
#include "os/futex.h"
#include "process/user_memory.h"

namespace nv::resume {
namespace {

struct OptionName {
  int level;
  int name;
};

// These are read back too. What accepted connections inherit is among them.
constexpr OptionName kReadOptions[] = {{SOL_SOCKET, SO_REUSEADDR}, {SOL_SOCKET, SO_REUSEPORT},
                                       {SOL_SOCKET, SO_KEEPALIVE}, {SOL_SOCKET, SO_BROADCAST},
                                       {SOL_SOCKET, SO_LINGER},    {SOL_SOCKET, SO_RCVTIMEO},
                                       {SOL_SOCKET, SO_SNDTIMEO},  {SOL_SOCKET, SO_PASSCRED},
                                       {IPPROTO_TCP, TCP_NODELAY}, {IPPROTO_IPV6, IPV6_V6ONLY}};

struct SetOption {
  uint32_t socket;
  int level;
  int name;
  socklen_t size;
  std::array<char, 272> value;

  bool operator==(const SetOption&) const = default;
};

struct KeptOptions {
  os::Lock lock;
  std::array<SetOption, 4096> table{};
  size_t used = 0;
  uint32_t sockets_numbered = 0;
};
NV_SHARED_STATE(KeptOptions, kept_options, /*fork=*/os::kKept, /*resume=*/os::kKept);

std::span<SetOption> used_options() { return {kept_options.table.data(), kept_options.used}; }

// Each such call adds to what the socket has, or takes from it.
bool is_cumulative(const SetOption& option) {
  const bool joins = (option.name >= MCAST_JOIN_GROUP && option.name <= MCAST_LEAVE_SOURCE_GROUP);
  if (option.level == IPPROTO_IP)
    return joins || (option.name >= IP_ADD_MEMBERSHIP && option.name <= IP_DROP_SOURCE_MEMBERSHIP);
  return option.level == IPPROTO_IPV6 &&
         (joins || option.name == IPV6_JOIN_GROUP || option.name == IPV6_LEAVE_GROUP);
}

// Its value is a pointer, or a descriptor.
bool is_indirect(const SetOption& option) {
  return option.level == SOL_SOCKET &&
         (option.name == SO_ATTACH_FILTER || option.name == SO_ATTACH_BPF ||
          option.name == SO_ATTACH_REUSEPORT_CBPF || option.name == SO_ATTACH_REUSEPORT_EBPF);
}

template <class Predicate>
void forget_options(Predicate is_stale) {
  kept_options.used =
      std::remove_if(kept_options.table.begin(), kept_options.table.begin() + kept_options.used, is_stale) -
      kept_options.table.begin();
}

bool keep_option(const SetOption& option) {
  forget_options([&](const SetOption& each) {
    return each.socket == option.socket && each.level == option.level && each.name == option.name &&
           (!is_cumulative(option) || each == option);
  });
  if (kept_options.used == kept_options.table.size()) {
    forget_options([](const SetOption& each) {
      return std::ranges::count(used_marks(), each.socket, &Mark::socket) == 0;
    });
  }
  if (kept_options.used == kept_options.table.size()) return false;
  kept_options.table[kept_options.used++] = option;
  return true;
}

// It would only come back reset.
bool is_connection(int descriptor) {
  sockaddr_storage peer{};
  socklen_t peer_size = sizeof peer;
  return mark_of(descriptor).pair == 0 && os::sys(SYS_getpeername, descriptor, &peer, &peer_size) == 0 &&
         option_of(descriptor, SO_TYPE) != SOCK_DGRAM;
}

long on_set_option(Call& call, Next next) {
  const long result = next(call);
  if (result != 0 || is_connection(call.integer(0))) return result;
  const os::Locked locked(kept_options.lock);
  Mark& mark = mark_of(call.integer(0));
  if (mark.socket == 0) mark.socket = ++kept_options.sockets_numbered;
  SetOption option{mark.socket, call.integer(1), call.integer(2), static_cast<socklen_t>(call[4]), {}};
  if (is_indirect(option) || option.size > option.value.size() ||
      !process::nv_copy(option.value.data(), at(call[3]), option.size) || !keep_option(option))
    mark.has_unseen_state = true;
  return result;
}

}  // namespace

int option_of(int socket, int name) {
  int value = 0;
  socklen_t size = sizeof value;
  os::sys(SYS_getsockopt, socket, SOL_SOCKET, name, &value, &size);
  return value;
}

void save_options(int socket, Description& description) {
  const auto put = [&](OptionName name, std::string_view value) {
    description.descriptors.put(true);
    description.descriptors.put(name);
    description.descriptors.put_bytes(value);
  };
  for (const OptionName& option : kReadOptions) {
    std::array<char, 16> value{};
    if (socklen_t size = value.size();
        os::sys(SYS_getsockopt, socket, option.level, option.name, &value, &size) == 0)
      put(option, {value.data(), size});
  }
  for (const SetOption& option : used_options()) {
    if (option.socket == mark_of(socket).socket)
      put({option.level, option.name}, {option.value.data(), option.size});
  }
  description.descriptors.put(false);
}

void restore_options(int socket, Reader& reader) {
  while (reader.take<bool>()) {
    const auto option = reader.take<OptionName>();
    const std::string_view value = reader.take_bytes();
    os::sys(SYS_setsockopt, socket, option.level, option.name, value.data(), value.size());
  }
}

void watch_socket_options() { process::interpose({SYS_setsockopt}, on_set_option); }

}  // namespace nv::resume

#include "features/resume/descriptors/socket_options.h"

#include <netinet/in.h>
#include <sys/socket.h>

#include "features/resume/calls/calls.h"
#include "features/resume/descriptors/marks.h"
#include "os/futex.h"
#include "process/user_memory.h"

namespace nv::resume {
namespace {

struct SetOption {
  uint32_t socket;
  int level;
  int name;
  socklen_t size;
  std::array<char, 272> value;

  bool operator==(const SetOption&) const = default;
};

constinit os::Lock options_lock;
constinit std::array<SetOption, 4096> set_options{};
constinit size_t options_used = 0;
constinit uint32_t sockets_numbered = 0;

std::span<SetOption> used_options() { return {set_options.data(), options_used}; }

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
  options_used =
      std::remove_if(set_options.begin(), set_options.begin() + options_used, is_stale) - set_options.begin();
}

bool keep_option(const SetOption& option) {
  forget_options([&](const SetOption& each) {
    return each.socket == option.socket && each.level == option.level && each.name == option.name &&
           (!is_cumulative(option) || each == option);
  });
  if (options_used == set_options.size()) {
    forget_options([](const SetOption& each) {
      return std::ranges::count(used_marks(), each.socket, &Mark::socket) == 0;
    });
  }
  if (options_used == set_options.size()) return false;
  set_options[options_used++] = option;
  return true;
}

// It would only come back reset.
bool is_connection(int descriptor) {
  int type = 0;
  socklen_t size = sizeof type;
  sockaddr_storage peer{};
  socklen_t peer_size = sizeof peer;
  return mark_of(descriptor).pair == 0 && os::sys(SYS_getpeername, descriptor, &peer, &peer_size) == 0 &&
         os::sys(SYS_getsockopt, descriptor, SOL_SOCKET, SO_TYPE, &type, &size) == 0 && type != SOCK_DGRAM;
}

long on_set_option(Call& call, Next next) {
  const long result = next(call);
  if (result != 0 || is_connection(call.integer(0))) return result;
  const os::Locked locked(options_lock);
  Mark& mark = mark_of(call.integer(0));
  if (mark.socket == 0) mark.socket = ++sockets_numbered;
  SetOption option{mark.socket, call.integer(1), call.integer(2), static_cast<socklen_t>(call[4]), {}};
  if (is_indirect(option) || option.size > option.value.size() ||
      !process::nv_copy(option.value.data(), at(call[3]), option.size) || !keep_option(option))
    mark.has_unseen_state = true;
  return result;
}

}  // namespace

void describe_set_options(int descriptor, Description& description) {
  os::ScopedArray<SetOption> own;
  for (const SetOption& option : used_options()) {
    if (option.socket == mark_of(descriptor).socket) own.push_back(option);
  }
  description.descriptors.put_bytes(
      {reinterpret_cast<const char*>(own.begin()), own.size() * sizeof(SetOption)});
}

SetOptions::SetOptions(Reader& reader) : bytes_(reader.take_bytes()) {}

void SetOptions::apply(long socket) const {
  for (size_t offset = 0; offset < bytes_.size(); offset += sizeof(SetOption)) {
    SetOption option{};
    std::memcpy(&option, &bytes_[offset], sizeof option);
    os::sys(SYS_setsockopt, socket, option.level, option.name, option.value.data(), option.size);
  }
}

void watch_socket_options() { process::interpose({SYS_setsockopt}, on_set_option); }

}  // namespace nv::resume

#include "process/own_channels.h"

#include <poll.h>
#include <sys/epoll.h>
#include <sys/socket.h>
#include <sys/stat.h>

#include "os/files/proc.h"
#include "os/files/unix_socket.h"
#include "process/self.h"
#include "process/signals/signalfd.h"
#include "process/user_memory.h"

namespace nv::process {
namespace {

constexpr std::string_view kEventfdTarget = "anon_inode:[eventfd]";

// Calls holds(the descriptor, its kind).
template <class Condition>
bool any_descriptor_of(pid_t process, Condition holds) {
  return os::any_number_in(os::proc_directory(process).add("fd").c_str(), [&](int descriptor) {
    return holds(descriptor, os::kind_of_descriptor(descriptor, process).view());
  });
}

// A link under /proc has its descriptor's access mode for permissions.
bool can_write_to(pid_t process, std::string_view target) {
  return any_descriptor_of(process, [&](int descriptor, std::string_view kind) {
    struct stat status {};
    return kind == target &&
           os::sys(SYS_lstat, os::proc_directory(process).add("fd/", descriptor).c_str(), &status) == 0 &&
           (status.st_mode & S_IWUSR) != 0;
  });
}

template <class Condition>
bool any_other_process(Condition holds) {
  return os::any_number_in("/proc",
                           [&](pid_t pid) { return find_thread_by_pid(pid) == nullptr && holds(pid); });
}

bool has_only_own_writers(std::string_view target) {
  return can_write_to(0, target) &&
         !any_other_process([&](pid_t process) { return can_write_to(process, target); });
}

// The kernel itself signals an eventfd that was given to one of these.
bool may_signal_eventfds(int /*descriptor*/, std::string_view target) {
  return std::ranges::any_of(
      std::array{"io_uring", "kvm", "vfio", "vhost", "cgroup"},
      [&](std::string_view part) { return target.find(part) != std::string_view::npos; });
}

// A signalfd is an eventfd underneath.
bool is_own_eventfd(int descriptor) {
  const std::optional<uint64_t> id = os::read_fact(descriptor, "eventfd-id:", 10);
  if (!id || signalfd_count != 0 || any_descriptor_of(0, may_signal_eventfds)) return false;
  return !any_other_process([&](pid_t process) {
    return any_descriptor_of(process, [&](int other, std::string_view target) {
      return target == kEventfdTarget && os::read_fact(other, "eventfd-id:", 10, process) == id;
    });
  });
}

bool is_own_epoll_set(int set) {
  os::ScopedArray<os::EpollMember> members;
  os::list_epoll_set(set, members);
  return std::ranges::all_of(members, [](const os::EpollMember& member) {
    return (member.events & EPOLLIN) != 0 && (member.events & (EPOLLOUT | EPOLLWRNORM)) == 0 &&
           member.is_current() && is_own_channel(member.descriptor);
  });
}

// With private pages, the caller may see other bytes there than the thread that sleeps.
bool is_persistent_buffer(long address) {
  return ByteRange{os::kPersistentZone.begin, os::kSegmentZone.end}.contains(address);
}

// When in doubt, it is.
bool is_selected(long set, int descriptor) {
  uint8_t bits = 0;
  return set != 0 && (!read_user(bits, set + descriptor / 8) || (bits >> descriptor % 8 & 1) != 0);
}

bool is_own_socket(int socket) {
  timeval timeout{};
  socklen_t size = sizeof timeout;
  struct stat status {};
  if (os::sys(SYS_getsockopt, socket, SOL_SOCKET, SO_RCVTIMEO, &timeout, &size) != 0 || timeout.tv_sec != 0 ||
      timeout.tv_usec != 0 || os::sys(SYS_fstat, socket, &status) != 0)
    return false;
  const std::optional<os::UnixSocket> found = os::look_up_unix_socket(status.st_ino);
  return found && found->peer != 0 && has_only_own_writers(os::Text::of("socket:[", found->peer, "]").view());
}

}  // namespace

bool is_own_channel(int descriptor) {
  const os::Text target = os::kind_of_descriptor(descriptor);
  if (target.view() == kEventfdTarget) return is_own_eventfd(descriptor);
  if (target.view() == "anon_inode:[eventpoll]") return is_own_epoll_set(descriptor);
  return target.view().starts_with("pipe:") ? has_only_own_writers(target.view()) : is_own_socket(descriptor);
}

bool selects_only_own_channels(int count, long to_read, long to_write) {
  if (is_persistent_buffer(to_read) || is_persistent_buffer(to_write)) return false;
  for (int descriptor = 0; descriptor < count; ++descriptor) {
    if (is_selected(to_write, descriptor) ||
        (is_selected(to_read, descriptor) && !is_own_channel(descriptor)))
      return false;
  }
  return true;
}

bool awaits_only_own_channels(long entries, long count) {
  if (is_persistent_buffer(entries)) return false;
  for (unsigned i = 0; i < static_cast<unsigned>(count); ++i) {
    pollfd entry{};
    if (!read_user(entry, entries + static_cast<long>(i * sizeof entry))) return false;
    const bool awaits_input = (entry.events & POLLIN) != 0 && (entry.events & (POLLOUT | POLLWRNORM)) == 0;
    if (entry.fd >= 0 && !(awaits_input && is_own_channel(entry.fd))) return false;
  }
  return true;
}

}  // namespace nv::process

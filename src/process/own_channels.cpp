#include "process/own_channels.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/epoll.h>
#include <sys/socket.h>
#include <sys/stat.h>

#include "os/files/epoll_set.h"
#include "os/files/file.h"
#include "os/files/line_reader.h"
#include "os/files/unix_socket.h"
#include "os/memory.h"
#include "os/text.h"
#include "process/self.h"
#include "process/signals/signalfd.h"
#include "process/user_memory.h"

namespace nv::process {
namespace {

constexpr std::string_view kEventfdTarget = "anon_inode:[eventfd]";

template <class Condition>
bool any_entry_of(const char* path, Condition holds) {
  os::File directory;
  bool found = false;
  const auto look_at = [&](const char* name) { found = found || (name[0] != '.' && holds(name)); };
  if (directory.open(path, O_RDONLY | O_DIRECTORY) == 0) directory.for_each_entry(look_at);
  return found;
}

os::Text target_of(const os::Text& link) {
  char target[32];
  const long size = os::sys(SYS_readlink, link.c_str(), &target[0], sizeof target);
  return os::Text::of(std::string_view(&target[0], std::max(size, 0L)));
}

// A link under /proc has its descriptor's access mode for permissions.
bool can_write_to(std::string_view process, std::string_view target) {
  const os::Text directory = os::Text::of("/proc/", process, "/fd/");
  return any_entry_of(directory.c_str(), [&](const char* name) {
    const os::Text link = os::Text::of(directory, name);
    struct stat status {};
    return target_of(link).view() == target && os::sys(SYS_lstat, link.c_str(), &status) == 0 &&
           (status.st_mode & S_IWUSR) != 0;
  });
}

template <class Condition>
bool any_other_process(Condition holds) {
  return any_entry_of("/proc", [&](const char* name) {
    std::string_view rest = name;
    const auto pid = static_cast<pid_t>(os::take_number(rest));
    return rest.empty() && find_thread_by_pid(pid) == nullptr && holds(name);
  });
}

bool has_only_own_writers(std::string_view target) {
  return can_write_to("thread-self", target) &&
         !any_other_process([&](const char* process) { return can_write_to(process, target); });
}

// Calls holds(the descriptor's name, what its link says).
template <class Condition>
bool any_descriptor_of(std::string_view process, Condition holds) {
  const os::Text directory = os::Text::of("/proc/", process, "/fd/");
  return any_entry_of(directory.c_str(), [&](const char* name) {
    return holds(name, target_of(os::Text::of(directory, name)).view());
  });
}

std::optional<uint64_t> find_eventfd_id(std::string_view process, std::string_view descriptor) {
  os::LineReader info(os::Text::of("/proc/", process, "/fdinfo/", descriptor).c_str());
  while (std::optional<std::string_view> line = info.next()) {
    if (os::take_until(*line, ' ') == "eventfd-id:") return os::take_number(*line);
  }
  return std::nullopt;
}

// The kernel itself signals an eventfd that was given to one of these.
bool may_signal_eventfds(const char* /*descriptor*/, std::string_view target) {
  return std::ranges::any_of(
      std::array{"io_uring", "kvm", "vfio", "vhost", "cgroup"},
      [&](std::string_view part) { return target.find(part) != std::string_view::npos; });
}

// A signalfd is an eventfd underneath.
bool is_own_eventfd(int descriptor) {
  const std::optional<uint64_t> id = find_eventfd_id("thread-self", os::Text::of(descriptor).view());
  if (!id || signalfd_count != 0 || any_descriptor_of("thread-self", may_signal_eventfds)) return false;
  return !any_other_process([&](const char* process) {
    return any_descriptor_of(process, [&](const char* name, std::string_view target) {
      return target == kEventfdTarget && find_eventfd_id(process, name) == id;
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
  const os::Text target = target_of(os::Text::of("/proc/thread-self/fd/", descriptor));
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

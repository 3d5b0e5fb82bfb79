#include "process/own_channels.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/socket.h>
#include <sys/stat.h>

#include "os/file.h"
#include "os/memory.h"
#include "os/text.h"
#include "os/unix_socket.h"
#include "process/self.h"
#include "process/user_memory.h"

namespace nv::process {
namespace {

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

bool has_only_own_writers(std::string_view target) {
  const auto is_other_writer = [&](const char* name) {
    std::string_view rest = name;
    const auto pid = static_cast<pid_t>(os::take_number(rest));
    const auto is_that = [&](const Thread& thread) { return thread.pid == pid; };
    return rest.empty() && std::ranges::none_of(all_threads(), is_that) && can_write_to(name, target);
  };
  return can_write_to("thread-self", target) && !any_entry_of("/proc", is_other_writer);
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
  return target.view().starts_with("pipe:") ? has_only_own_writers(target.view()) : is_own_socket(descriptor);
}

bool awaits_only_own_channels(long entries, long count) {
  // With private pages, the caller may see other entries there than the thread that polls.
  if (ByteRange{os::kPersistentZone.begin, os::kVaultZone.end}.contains(entries)) return false;
  for (unsigned i = 0; i < static_cast<unsigned>(count); ++i) {
    pollfd entry{};
    if (!read_user(entry, entries + static_cast<long>(i * sizeof entry))) return false;
    const bool awaits_input = (entry.events & POLLIN) != 0 && (entry.events & (POLLOUT | POLLWRNORM)) == 0;
    if (entry.fd >= 0 && !(awaits_input && is_own_channel(entry.fd))) return false;
  }
  return true;
}

}  // namespace nv::process

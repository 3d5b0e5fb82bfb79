#include "features/ordinary/copy.h"

#include <fcntl.h>
#include <poll.h>
#include <sched.h>
#include <sys/wait.h>

namespace nv::ordinary {
namespace {

// In place of a group's first page.
constexpr store::PageIndex kComplete = UINT32_MAX;
constexpr store::PageIndex kAbandoned = UINT32_MAX - 1;

NV_SHARED_STATE(int, pipe_to_program, /*fork=*/os::kKept, /*resume=*/os::kKept);

bool send(std::span<const std::byte> bytes) {
  while (!bytes.empty()) {
    const long sent = os::sys_retrying(SYS_write, pipe_to_program, bytes.data(), bytes.size());
    if (sent <= 0) return false;
    bytes = bytes.subspan(sent);
  }
  return true;
}

bool send(const Group& group) { return send(std::as_bytes(std::span(&group, 1))); }

// It waits to be killed, since valgrind would report on an exit. The wait ends if the program has gone.
[[noreturn]] void end_copy(store::PageIndex outcome) {
  send(Group{outcome, {}});
  pollfd closing{pipe_to_program, 0, 0};
  os::sys_retrying(SYS_poll, &closing, 1, -1);
  os::exit_process(1);
}

[[noreturn]] void run_copy(int pipe) {
  pipe_to_program = pipe;
  os::close_kept_descriptors();
  os::set_abandon_hook([] { end_copy(kAbandoned); });
  const bool is_complete = for_each_change([](const Group& group) {
    validate(group);
    return send(group) && send(std::as_bytes(group.in_memory()));
  });
  end_copy(is_complete ? kComplete : kAbandoned);
}

}  // namespace

ProcessCopy::~ProcessCopy() {
  if (pid_ <= 0) return;
  os::sys(SYS_kill, pid_, SIGKILL);
  os::sys_retrying(SYS_wait4, pid_, nullptr, __WCLONE, nullptr);
}

long ProcessCopy::make() {
  std::array<int, 2> ends{};
  if (const long result = os::sys(SYS_pipe2, ends.data(), O_CLOEXEC); result != 0) return result;
  const long result = pipe_.duplicate(ends[0]);
  os::sys(SYS_close, ends[0]);
  pid_ = result != 0 ? result : os::sys(SYS_clone, CLONE_UNTRACED, 0, 0, 0, 0);
  if (pid_ == 0) run_copy(ends[1]);
  os::sys(SYS_close, ends[1]);
  return std::min(pid_, 0L);
}

void ProcessCopy::read(void* to, size_t size) const {
  for (size_t done = 0; done < size;) {
    const long count = pipe_.call(SYS_read, static_cast<std::byte*>(to) + done, size - done);
    if (count <= 0)
      os::fatal(
          "the process that was reading a commit has been killed. The program ends here, and the store keeps "
          "the last one");
    done += count;
  }
}

void ProcessCopy::receive(void (*visit)(const Group&, Group::Pages)) {
  const os::ScopedArray<store::Page> pages(Group::kPages);
  Group group{};
  for (read(&group, sizeof group); group.first < kAbandoned; read(&group, sizeof group)) {
    read(pages.begin(), Group::kPages * kPageSize);
    visit(group, Group::Pages(pages.begin(), Group::kPages));
  }
  if (group.first == kAbandoned) os::abandon_program();
}

}  // namespace nv::ordinary

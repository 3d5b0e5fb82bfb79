// The job's own pipes, eventfds, timerfds and epoll sets.
#include <poll.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/ioctl.h>
#include <sys/timerfd.h>

#include "features/resume/image/description.h"
#include "features/resume/job.h"
#include "features/resume/undo/aside.h"
#include "process/calls/replacing.h"

namespace nv::resume {
namespace {

struct Watch {
  int descriptor;
  epoll_event event;
};

struct TimerState {
  itimerspec setting;
  uint64_t ticks;
  int flags;  // If it is set for a time of day, that stays its time.
};

uint64_t read_fact(int descriptor, std::string_view label, int base) {
  uint64_t value = 0;
  process::for_each_fact(descriptor, label,
                         [&](std::string_view text) { value = process::take_field(text, base); });
  return value;
}

// Leaves the pipe as it is. Returns the count, or an error.
long peek_pipe(int descriptor, os::Array<char>& bytes) {
  std::array<int, 2> ends{};
  if (const long result = os::sys(SYS_pipe2, &ends, O_CLOEXEC | O_NONBLOCK); result != 0) return result;
  const Opened from(ends[0]);
  const Opened to(ends[1]);
  to.call(SYS_fcntl, F_SETPIPE_SZ, os::sys(SYS_fcntl, descriptor, F_GETPIPE_SZ));
  os::sys(SYS_tee, descriptor, to.number(), bytes.size(), SPLICE_F_NONBLOCK);
  return from.call(SYS_read, bytes.begin(), bytes.size());
}

}  // namespace

void describe_pipe(const Found& found, Description& description) {
  int size = 0;
  if ((found.flags & O_ACCMODE) != O_WRONLY &&
      !std::exchange(description.described[found.status.st_ino], true))
    os::sys(SYS_ioctl, found.number, FIONREAD, &size);
  os::ScopedArray<char> bytes(size);
  if (size != 0 && peek_pipe(found.number, bytes) != size)
    description.cannot_resume(os::Text::of("a pipe that cannot be copied (descriptor ", found.number, ")"));
  description.descriptors.put(found.status.st_ino);
  description.descriptors.put(os::sys(SYS_fcntl, found.number, F_GETPIPE_SZ));
  description.descriptors.put_bytes({bytes.begin(), bytes.size()});
}

long rebuild_pipe(int flags, Rebuilding& rebuilding) {
  std::array<int, 2>& ends = rebuilding.objects[rebuilding.descriptors.take<ino_t>()];
  const auto capacity = rebuilding.descriptors.take<long>();
  const std::string_view bytes = rebuilding.descriptors.take_bytes();
  if (ends[0] == 0) {
    if (const long result = os::sys(SYS_pipe2, &ends, O_CLOEXEC | O_NONBLOCK); result != 0) return result;
    os::sys(SYS_fcntl, ends[0], F_SETPIPE_SZ, capacity);
    for (int& end : ends) ++end;
  }
  if (!bytes.empty() && os::sys(SYS_write, ends[1] - 1, bytes.data(), bytes.size()) != std::ssize(bytes))
    return -ENOSPC;
  // One that was opened through /proc has flags of its own, and may both read and write.
  const int end = ends[(flags & O_ACCMODE) == O_RDONLY ? 0 : 1] - 1;
  if ((flags & O_ACCMODE) != O_RDWR && !rebuilding.is_handed_out[end]) return rebuilding.hand_out(end);
  return Opened(os::Text::of("/proc/self/fd/", end), (flags & O_ACCMODE) | O_NONBLOCK).release();
}

// Before Linux 6.5, only reading tells a semaphore, which gives 1 however much it holds.
void describe_eventfd(const Found& found, Description& description) {
  const uint64_t count = read_fact(found.number, "eventfd-count:", 16);
  std::optional<bool> is_semaphore;
  process::for_each_fact(
      found.number, "eventfd-semaphore:", [&](std::string_view text) { is_semaphore = text.ends_with('1'); });
  if (!is_semaphore) {
    const uint64_t added = count < 2 ? 2 : 0;
    uint64_t taken = 0;
    os::sys(SYS_write, found.number, &added, sizeof added);
    os::sys(SYS_read, found.number, &taken, sizeof taken);
    is_semaphore = taken == 1;
    if (taken < added) {
      os::sys(SYS_read, found.number, &taken, sizeof taken);
    } else if (taken -= added; taken != 0) {
      os::sys(SYS_write, found.number, &taken, sizeof taken);
    }
  }
  description.descriptors.put(count);
  description.descriptors.put(*is_semaphore);
}

long rebuild_eventfd(int /*flags*/, Rebuilding& rebuilding) {
  const auto count = rebuilding.descriptors.take<uint64_t>();
  const long made =
      os::sys(SYS_eventfd2, 0, EFD_CLOEXEC | (rebuilding.descriptors.take<bool>() ? EFD_SEMAPHORE : 0));
  os::sys(SYS_write, made, &count, sizeof count);
  return made;
}

// A timer that is just due reads like one that is stopped, until the kernel has counted its tick.
void describe_timerfd(const Found& found, Description& description) {
  TimerState state{};
  os::sys(SYS_timerfd_gettime, found.number, &state.setting);
  const bool seems_stopped = os::to_duration(state.setting.it_value) == 0ns;
  pollfd tick{found.number, POLLIN, 0};
  if (seems_stopped) os::sys(SYS_poll, &tick, 1, 2);
  state.ticks = read_fact(found.number, "ticks:", 10);
  if (seems_stopped && state.ticks != 0) state.setting.it_value = state.setting.it_interval;
  const uint64_t clock = read_fact(found.number, "clockid:", 10);
  const auto flags = static_cast<int>(read_fact(found.number, "settime flags:", 8));
  const Duration left = os::to_duration(state.setting.it_value);
  if ((clock == CLOCK_REALTIME || clock == CLOCK_REALTIME_ALARM) && (flags & TFD_TIMER_ABSTIME) != 0 &&
      left != 0ns) {
    state.flags = flags;
    state.setting.it_value = os::to_timespec(os::read_clock(CLOCK_REALTIME) + left);
  }
  description.descriptors.put(clock);
  description.attachments.put(Attachment::kTimer);
  description.attachments.put(found.number);
  description.attachments.put(state);
}

long rebuild_timerfd(int /*flags*/, Rebuilding& rebuilding) {
  return os::sys(SYS_timerfd_create, rebuilding.descriptors.take<uint64_t>(), TFD_CLOEXEC);
}

// A kernel that cannot be told of ticks gives one at once.
void attach_timer(int descriptor, Reader& reader) {
  constexpr unsigned long kSetTicks = _IOW('T', 0, uint64_t);
  auto state = reader.take<TimerState>();
  os::sys(SYS_timerfd_settime, descriptor, state.flags, &state.setting, nullptr);
  if (state.ticks == 0 || os::sys(SYS_ioctl, descriptor, kSetTicks, &state.ticks) == 0) return;
  state.setting.it_value = {0, 1};
  os::sys(SYS_timerfd_settime, descriptor, 0, &state.setting, nullptr);
}

void describe_epoll(const Found& found, Description& description) {
  process::for_each_watch(found.number, [&](int watched, const epoll_event& event) {
    if (os::sys(SYS_fcntl, watched, F_GETFD) < 0)
      description.cannot_resume(os::Text::of("an epoll set that watches a descriptor that has been closed"));
    description.attachments.put(Attachment::kWatch);
    description.attachments.put(found.number);
    description.attachments.put(Watch{watched, event});
  });
}

long rebuild_epoll(int /*flags*/, Rebuilding& /*rebuilding*/) {
  return os::sys(SYS_epoll_create1, EPOLL_CLOEXEC);
}

void attach_watch(int descriptor, Reader& reader) {
  const auto watch = reader.take<Watch>();
  os::sys(SYS_epoll_ctl, descriptor, EPOLL_CTL_ADD, watch.descriptor, &watch.event);
}

}  // namespace nv::resume

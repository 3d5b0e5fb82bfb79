// The job's own pipes, with the bytes that are in them.
#include <sys/ioctl.h>

#include "features/resume/descriptors/kinds.h"
#include "features/resume/undo/aside.h"

namespace nv::resume {
namespace {

bool is_pipe(const Found& found) { return found.path.view().starts_with("pipe:"); }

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

void save_pipe(const Found& found, Description& description) {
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

long reopen_pipe(int flags, Rebuilding& rebuilding) {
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

}  // namespace

constexpr Kind kPipe{is_pipe, save_pipe, reopen_pipe};

}  // namespace nv::resume

#include "features/resume/progress_line.h"

#include <sys/ioctl.h>
#include <unistd.h>

#include "features/resume/job.h"
#include "os/files/file.h"

namespace nv::resume {
namespace {

// The job may redirect its standard error at any moment, so a copy is both examined and written.
bool redraw_line(std::string_view text) {
  const Given* given = std::ranges::find(job.inherited, STDERR_FILENO, &Given::number);
  os::File terminal;
  struct stat status {};
  winsize window{};
  // Closing a copy of a file's descriptor would drop the program's record locks.
  if (given == job.inherited.end() || given->kind != Given::kDevice ||
      Inode::of(os::status_of(STDERR_FILENO)) != given->inode || terminal.duplicate(STDERR_FILENO) != 0 ||
      terminal.call(SYS_fstat, &status) != 0 || Inode::of(status) != given->inode ||
      terminal.call(SYS_ioctl, TIOCGWINSZ, &window) != 0)
    return false;
  // In the background it would overwrite the shell's prompt.
  if (pid_t group = 0; terminal.call(SYS_ioctl, TIOCGPGRP, &group) == 0 && group != os::sys(SYS_getpgrp))
    return false;
  const os::Text line =
      os::Text::of("\r", window.ws_col != 0 ? os::before(text, window.ws_col - 1) : text, "\33[K");
  return terminal.call(SYS_write, line.c_str(), line.view().size()) > 0;
}

}  // namespace

ProgressLine::~ProgressLine() {
  if (is_shown_) redraw_line("");
}

void ProgressLine::show(size_t done, size_t total) {
  const Duration now = os::now();
  if (now < due_at_ || total == 0) return;
  due_at_ = now + 200ms;
  done = std::min(done, total);
  is_shown_ |= redraw_line(os::Text::of("nvthreads: ", activity_, ", ", done / kMiB, " of ", total / kMiB,
                                        " MiB (", done * 100 / total, "%)")
                               .view());
}

}  // namespace nv::resume

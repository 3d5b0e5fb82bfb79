#include "thread_signals.h"

#include <sys/syscall.h>

#include <cerrno>

#include "next.h"
#include "process/self.h"
#include "process/signals/send_calls.h"

long nv::preload::signal_thread(long number, long program, long thread, long signal, long info) {
  const int saved_errno = errno;
  const long result = next<"syscall", long>(number, program, thread, signal, info);
  if (result == 0 || errno != ESRCH || process::awake ||
      !process::is_worker_of(static_cast<pid_t>(program), static_cast<pid_t>(thread)))
    return result;
  errno = saved_errno;
  return next<"syscall", long>(number, thread, thread, signal, info);
}

NV_INTERPOSE int nv_tgkill(pid_t program, pid_t thread, int signal) {
  return static_cast<int>(nv::preload::signal_thread(SYS_tgkill, program, thread, signal, 0));
}

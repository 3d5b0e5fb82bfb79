// A system call with a bad pointer fails with EFAULT, and does not crash the caller.
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

#include "../common/check.h"
#include "../common/mappings.h"
#include "../common/threading.h"

static void* worker(void* bad) {
  int zero = open("/dev/zero", O_RDONLY);
  CHECK_FAILS(read(zero, bad, 1), EFAULT);
  CHECK_FAILS(readv(zero, bad, 1), EFAULT);
  CHECK_FAILS(open(bad, O_RDONLY), EFAULT);
  CHECK_FAILS(poll(bad, 1, 0), EFAULT);
  CHECK_FAILS(syscall(SYS_rt_sigaction, SIGUSR1, bad, NULL, 8), EFAULT);
  CHECK_FAILS(syscall(SYS_rt_sigprocmask, SIG_BLOCK, bad, NULL, 8), EFAULT);
  CHECK_FAILS(syscall(SYS_sigaltstack, bad, NULL), EFAULT);
  CHECK_FAILS(syscall(SYS_execve, bad, bad, bad), EFAULT);
  CHECK_FAILS(syscall(100000), ENOSYS);
  return NULL;
}

int main(void) {
  run_in_thread(worker, map_or_fail(NULL, kPage, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1));
}

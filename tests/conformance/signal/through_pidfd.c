// A signal that the only thread sends to its own process through a pidfd is handled before the call returns.
#include <sys/syscall.h>

#include "../common/check.h"
#include "../common/signals.h"
#include "../common/threading.h"

static volatile sig_atomic_t sender, value;

static void note(int signal, siginfo_t* info, void* context) {
  (void)signal;
  (void)context;
  sender = info->si_pid;
  value = info->si_code == SI_QUEUE ? info->si_value.sival_int : 0;
}

static void check_sends(long descriptor) {
  CHECK(descriptor >= 0);
  for (int i = 1; i <= kHotCalls; i++) {
    sender = 0;
    siginfo_t info = {.si_signo = SIGUSR1, .si_code = SI_QUEUE};
    info.si_pid = getpid();
    info.si_value.sival_int = i;
    CHECK_OK(syscall(SYS_pidfd_send_signal, descriptor, SIGUSR1, i % 2 == 0 ? &info : NULL, 0));
    CHECK_EQ(sender, getpid());
    CHECK_EQ(value, i % 2 == 0 ? i : 0);
  }
  CHECK_FAILS(syscall(SYS_pidfd_send_signal, descriptor, SIGUSR1, NULL, 1 << 20), EINVAL);
}

static void* send_from_worker(void* unused) {
  unblock_signal(SIGUSR1);
  check_sends(syscall(SYS_pidfd_open, getpid(), 0));
  block_signal(SIGUSR1);
  return unused;
}

int main(void) {
  set_info_handler(SIGUSR1, note, 0);
  block_signal(SIGUSR1);
  run_in_thread(send_from_worker, NULL);
  unblock_signal(SIGUSR1);
  check_sends(syscall(SYS_pidfd_open, getpid(), 0));
  check_sends(open("/proc/self", O_RDONLY));
  CHECK_FAILS(syscall(SYS_pidfd_send_signal, -1, SIGUSR1, NULL, 0), EBADF);
}

// A signal that another process aims at one thread runs its handler in that thread, the main one too.
#include <sys/syscall.h>

#include "../common/check.h"
#include "../common/children.h"
#include "../common/signals.h"
#include "../common/threading.h"

enum { kQueued = 5 };
static atomic_int worker, handled_by, handled, sum;

static void note(int signal, siginfo_t* info, void* context) {
  (void)context;
  if (signal == SIGRTMIN) sum += info->si_value.sival_int;
  handled_by = gettid();
  handled++;
}

static void* sleep_as_worker(void* unused) {
  worker = gettid();
  return sleep_forever(unused);
}

static void send(int way, pid_t program, pid_t thread) {
  if (way == 0) CHECK_OK(tgkill(program, thread, SIGUSR1));
  if (way == 1) CHECK_OK(syscall(SYS_tgkill, program, thread, SIGUSR1));
  for (int i = 1; way == 2 && i <= kQueued; i++) {
    siginfo_t info = {.si_signo = SIGRTMIN, .si_code = SI_QUEUE};
    info.si_value.sival_int = i;
    CHECK_OK(syscall(SYS_rt_tgsigqueueinfo, program, thread, SIGRTMIN, &info));
  }
  CHECK_FAILS(tgkill(program, gettid(), 0), ESRCH);
}

static void check_reaches(pid_t thread) {
  for (int way = 0; way < 6; way++) {
    handled = sum = 0;
    const pid_t program = getpid();
    const pid_t child = fork_or_fail();
    if (child == 0) {
      if (way >= 3) start_thread(sleep_forever, NULL);
      send(way % 3, program, thread);
      _exit(0);
    }
    CHECK_OK(exit_code_of(child));
    await_value(&handled, way % 3 == 2 ? kQueued : 1);
    CHECK_EQ(handled_by, thread);
    CHECK_EQ(sum, way % 3 == 2 ? kQueued * (kQueued + 1) / 2 : 0);
  }
}

int main(void) {
  set_info_handler(SIGUSR1, note, SA_RESTART);
  set_info_handler(SIGRTMIN, note, SA_RESTART);
  start_thread(sleep_as_worker, NULL);
  await_sleep(&worker);
  check_reaches(worker);
  check_reaches(getpid());
}

// Threads that have each changed to a user of their own still signal each other, and end together.
#include <sys/syscall.h>

#include "../common/check.h"
#include "../common/children.h"
#include "../common/mappings.h"
#include "../common/signals.h"
#include "../common/threading.h"

static atomic_int step, handled;
static pthread_t main_thread;

static void count(int signal) { handled += signal == SIGUSR1; }

// Only root can, and a container may have no such user. The rest must work anyway.
static void become(uid_t user) { syscall(SYS_setresuid, user, user, user); }

static void* work(void* unused) {
  become(2001);
  step = 1;
  await_value(&handled, 1);
  CHECK_OK(munmap(memset(map_private(kPage), 1, kPage), kPage));
  CHECK_OK(pthread_kill(main_thread, SIGUSR1));
  return sleep_forever(unused);
}

int main(void) {
  int ends[2];
  CHECK_OK(pipe(ends));
  const pid_t child = fork_or_fail();
  if (child == 0) {
    main_thread = pthread_self();
    set_handler(SIGUSR1, count, 0);
    pthread_t thread = start_thread(work, NULL);
    await_value(&step, 1);
    become(1001);
    CHECK_OK(pthread_kill(thread, SIGUSR1));
    while (handled != 2) continue;
    _exit(0);
  }
  CHECK_OK(exit_code_of(child));
  CHECK_OK(close(ends[1]));
  char byte;
  CHECK_EQ(read(ends[0], &byte, 1), 0);
}

// Queued real-time signals reach a waiting thread in order, each with its value and sender.
#include <pthread.h>
#include <signal.h>
#include <unistd.h>

#include "../common/check.h"
#include "../common/signals.h"
#include "../common/threading.h"

enum { kCount = 100 };

static void* receive(void* unused) {
  sigset_t set = set_of(SIGRTMIN);
  for (int i = 0; i < kCount; i++) {
    siginfo_t info;
    CHECK_EQ(sigwaitinfo(&set, &info), SIGRTMIN);
    CHECK_EQ(info.si_value.sival_int, i);
    CHECK_EQ(info.si_code, SI_QUEUE);
    CHECK_EQ(info.si_pid, getpid());
  }
  return unused;
}

int main(void) {
  block_signal(SIGRTMIN);
  pthread_t thread = start_thread(receive, NULL);
  for (int i = 0; i < kCount; i++) CHECK_OK(sigqueue(getpid(), SIGRTMIN, (union sigval){.sival_int = i}));
  join_thread(thread);

  thread = start_thread(receive, NULL);
  for (int i = 0; i < kCount; i++)
    CHECK_OK(pthread_sigqueue(thread, SIGRTMIN, (union sigval){.sival_int = i}));
  join_thread(thread);
}

// A dedicated thread takes the process's signals with sigwait, and their default action never happens.
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <unistd.h>

#include "../common/check.h"
#include "../common/threading.h"

static const int kSignals[] = {SIGTERM, SIGINT, SIGHUP, SIGUSR2};
enum { kCount = sizeof kSignals / sizeof kSignals[0] };
static sigset_t awaited;
static atomic_int waiter, received;

static void* wait_for_signals(void* unused) {
  waiter = gettid();
  for (int i = 0; i < kCount; i++) {
    int signal;
    CHECK_OK(sigwait(&awaited, &signal));
    received = signal;
  }
  return unused;
}

int main(void) {
  sigemptyset(&awaited);
  for (int i = 0; i < kCount; i++) sigaddset(&awaited, kSignals[i]);
  CHECK_OK(pthread_sigmask(SIG_BLOCK, &awaited, NULL));
  start_thread(sleep_forever, NULL);
  pthread_t thread = start_thread(wait_for_signals, NULL);
  for (int i = 0; i < kCount; i++) {
    await_sleep(&waiter);
    CHECK_OK(kill(getpid(), kSignals[i]));
    await_value(&received, kSignals[i]);
  }
  join_thread(thread);
}

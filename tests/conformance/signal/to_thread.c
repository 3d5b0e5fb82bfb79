// pthread_kill runs the handler in the thread that it names, with the process as the sender.
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <unistd.h>

#include "../common/check.h"
#include "../common/signals.h"
#include "../common/threading.h"

enum { kThreads = 3 };
static __thread int own_number;
static atomic_int ready, handled_by;
static pid_t process;

static void handle(int signal, siginfo_t* info, void* context) {
  CHECK(signal == SIGUSR1 && context != NULL);
  CHECK_EQ(info->si_code, SI_TKILL);
  CHECK_EQ(info->si_pid, process);
  handled_by = own_number;
}

static void* receive(void* number) {
  own_number = (int)(long)number;
  ready++;
  return sleep_forever(NULL);
}

static void* signal_main(void* main_thread) {
  CHECK_OK(pthread_kill(*(pthread_t*)main_thread, SIGUSR1));
  return NULL;
}

int main(void) {
  process = getpid();
  set_info_handler(SIGUSR1, handle, 0);
  pthread_t threads[kThreads];
  for (long i = 0; i < kThreads; i++) threads[i] = start_thread(receive, (void*)(i + 1));
  await_value(&ready, kThreads);
  for (int i = 0; i < kThreads; i++) {
    CHECK_OK(pthread_kill(threads[i], SIGUSR1));
    await_value(&handled_by, i + 1);
  }

  own_number = -1;
  pthread_t self = pthread_self();
  run_in_thread(signal_main, &self);
  await_value(&handled_by, -1);
}

// A thread that follows another inherits from its creator alone, although it may get the other's process.
#include <errno.h>
#include <fenv.h>
#include <pthread.h>
#include <signal.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <time.h>
#include <unistd.h>

#include "../common/check.h"

static pthread_mutex_t abandoned = PTHREAD_ERRORCHECK_MUTEX_INITIALIZER_NP;
static __thread int own_value = 7;

static double own_seconds(void) {
  struct timespec time;
  CHECK(clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time) == 0);
  return time.tv_sec + time.tv_nsec / 1e9;
}

static void* leave_traces(void* unused) {
  static char stack[1 << 16];
  sigset_t all;
  sigfillset(&all);
  own_value = 8;
  CHECK(fesetround(FE_UPWARD) == 0 && pthread_sigmask(SIG_BLOCK, &all, NULL) == 0);
  CHECK(sigaltstack(&(stack_t){stack, 0, sizeof stack}, NULL) == 0);
  while (own_seconds() < 0.1) continue;
  return unused;
}

static void* find_none(void* unused) {
  sigset_t mask;
  stack_t stack;
  struct rusage usage;
  char name[16];
  CHECK(own_value == 7 && fegetround() == FE_DOWNWARD && own_seconds() < 0.1);
  CHECK(getrusage(RUSAGE_THREAD, &usage) == 0 && usage.ru_utime.tv_usec + usage.ru_stime.tv_usec < 90000);
  CHECK(pthread_sigmask(SIG_BLOCK, NULL, &mask) == 0 && !sigismember(&mask, SIGUSR1));
  CHECK(sigaltstack(NULL, &stack) == 0 && stack.ss_flags == SS_DISABLE);
  return unused ? (void*)(long)(prctl(PR_GET_NAME, name) == 0 && strcmp(name, unused) == 0) : NULL;
}

static void* own_id(void* unused) { return (char*)unused + gettid(); }
static void* lock(void* unused) { return (char*)unused + pthread_mutex_lock(&abandoned); }
static void* unlock(void* unused) { return (char*)unused + pthread_mutex_unlock(&abandoned); }

static long run(void* (*body)(void*), void* argument) {
  pthread_t thread;
  void* result;
  CHECK(pthread_create(&thread, NULL, body, argument) == 0 && pthread_join(thread, &result) == 0);
  return (long)result;
}

int main(void) {
  run(leave_traces, NULL);
  CHECK(fesetround(FE_DOWNWARD) == 0);
  run(find_none, NULL);
  const long first = run(own_id, NULL);
  CHECK(run(own_id, NULL) != first);
  CHECK(run(lock, NULL) == 0 && run(unlock, NULL) == EPERM);
  CHECK(prctl(PR_SET_NAME, "creator") == 0 && run(find_none, "creator"));
  return 0;
}

// Coroutines on malloc'ed stacks take locks and make system calls, in several threads at once.
#include <pthread.h>
#include <stdlib.h>
#include <ucontext.h>

#include "../common/check.h"
#include "../common/heap.h"
#include "../common/tally.h"
#include "../common/threading.h"

enum { kStackSize = 64 * 1024 };
static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static struct tally* tally;
static __thread ucontext_t scheduler;
static __thread ucontext_t* coroutine;

static void count(void) {
  for (volatile int i = 0; i < kTallyRounds; i++) {
    CHECK_OK(pthread_mutex_lock(&mutex));
    tally_add(tally);
    CHECK_OK(pthread_mutex_unlock(&mutex));
    if (i % 10 == 0) CHECK_OK(swapcontext(coroutine, &scheduler));
  }
  coroutine = NULL;
}

static void* schedule(void* unused) {
  char* stack = allocate(kStackSize);
  coroutine = allocate(sizeof *coroutine);
  CHECK_OK(getcontext(coroutine));
  coroutine->uc_stack = (stack_t){.ss_sp = stack, .ss_size = kStackSize};
  coroutine->uc_link = &scheduler;
  makecontext(coroutine, count, 0);
  while (coroutine != NULL) CHECK_OK(swapcontext(&scheduler, coroutine));
  free(stack);
  return unused;
}

int main(void) {
  tally = allocate(sizeof *tally);
  run_in_threads(kTallyThreads, schedule);
  CHECK_EQ(tally_read(tally), kTallyTotal);
}

// A handler jumps out of a hot, blocked read again and again, and the thread goes on working.
#include <pthread.h>
#include <setjmp.h>
#include <signal.h>
#include <stdatomic.h>
#include <unistd.h>

#include "../common/check.h"
#include "../common/heap.h"
#include "../common/signals.h"
#include "../common/threading.h"

enum { kJumps = 100 };
static int channel[2];
static atomic_int reader, ready_for;
static sigjmp_buf escape;
static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static int* jumps;

static void jump_out(int signal) { siglongjmp(escape, signal); }

static void* worker(void* buffer) {
  reader = gettid();
  for (int i = 0; i < kHotCalls; i++) {
    CHECK_EQ(write(channel[1], "x", 1), 1);
    CHECK_EQ(read(channel[0], buffer, 1), 1);
  }
  while (*jumps < kJumps) {
    if (sigsetjmp(escape, 1) == 0) {
      ready_for++;
      CHECK_NEVER_RETURNS(read(channel[0], buffer, 1));
    }
    CHECK(!is_blocked(SIGUSR1));
    CHECK_OK(pthread_mutex_lock(&mutex));
    ++*jumps;
    CHECK_OK(pthread_mutex_unlock(&mutex));
  }
  return NULL;
}

int main(void) {
  jumps = allocate(sizeof *jumps);
  CHECK_OK(pipe(channel));
  set_handler(SIGUSR1, jump_out, 0);
  pthread_t thread = start_thread(worker, allocate(1));
  for (int i = 1; i <= kJumps; i++) {
    await_value(&ready_for, i);
    await_sleep(&reader);
    CHECK_OK(pthread_kill(thread, SIGUSR1));
  }
  join_thread(thread);
  CHECK_EQ(*jumps, kJumps);
}

// A thread that is blocked in a hot read can be cancelled, and its cleanup handler runs.
#include <pthread.h>
#include <stdatomic.h>
#include <unistd.h>

#include "../common/check.h"
#include "../common/heap.h"
#include "../common/threading.h"

static int channel[2];
static atomic_int reader, cleaned;

static void clean_up(void* count) { ++*(atomic_int*)count; }

static void* warm_up_and_block(void* buffer) {
  for (int i = 0; i < kHotCalls; i++) {
    CHECK_EQ(write(channel[1], "x", 1), 1);
    CHECK_EQ(read(channel[0], buffer, 1), 1);
  }
  pthread_cleanup_push(clean_up, &cleaned);
  reader = gettid();
  CHECK_NEVER_RETURNS(read(channel[0], buffer, 1));
  pthread_cleanup_pop(0);
  return NULL;
}

int main(void) {
  CHECK_OK(pipe(channel));
  for (int round = 1; round <= 3; round++) {
    reader = 0;
    pthread_t thread = start_thread(warm_up_and_block, allocate(1));
    await_sleep(&reader);
    CHECK_OK(pthread_cancel(thread));
    CHECK(join_thread(thread) == PTHREAD_CANCELED);
    CHECK_EQ(cleaned, round);
  }
}

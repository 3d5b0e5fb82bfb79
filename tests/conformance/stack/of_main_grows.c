// Main's stack grows by megabytes after a thread has started, and that thread can use the new part.
#include <pthread.h>
#include <sched.h>
#include <string.h>

#include "../common/check.h"
#include "../common/heap.h"
#include "../common/threading.h"

enum { kSize = 3 << 20 };
static char* _Atomic deep_buffer;

static void* check_and_refill(void* unused) {
  while (deep_buffer == NULL) sched_yield();
  CHECK(all_bytes_are(deep_buffer, kSize, 1));
  memset(deep_buffer, 2, kSize);
  return unused;
}

__attribute__((noinline)) static void go_deep(pthread_t thread) {
  char buffer[kSize];
  memset(buffer, 1, kSize);
  deep_buffer = buffer;
  join_thread(thread);
  deep_buffer = NULL;
  CHECK(all_bytes_are(buffer, kSize, 2));
}

int main(void) { go_deep(start_thread(check_and_refill, NULL)); }

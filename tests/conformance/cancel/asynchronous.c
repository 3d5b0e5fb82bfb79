// Asynchronous cancellation stops a thread that makes no call at all.
#include <pthread.h>
#include <stdatomic.h>

#include "../common/check.h"
#include "../common/threading.h"

static atomic_int spinning, cleaned;

static void clean_up(void* flag) { *(atomic_int*)flag = 1; }

static void* spin(void* unused) {
  pthread_cleanup_push(clean_up, &cleaned);
  CHECK_OK(pthread_setcanceltype(PTHREAD_CANCEL_ASYNCHRONOUS, NULL));
  for (;;) spinning = 1;
  pthread_cleanup_pop(0);
  return unused;
}

int main(void) {
  pthread_t thread = start_thread(spin, NULL);
  await_value(&spinning, 1);
  CHECK_OK(pthread_cancel(thread));
  CHECK(join_thread(thread) == PTHREAD_CANCELED);
  CHECK(cleaned);
}

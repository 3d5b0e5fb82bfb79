// A read blocks with its malloc'ed buffer while another thread writes the rest of that page. Both writes
// survive.
#include <poll.h>
#include <pthread.h>
#include <stdatomic.h>
#include <string.h>
#include <unistd.h>

#include "../common/check.h"
#include "../common/heap.h"
#include "../common/threading.h"

static int channel[2];
static atomic_int reader;

static void* read_half(void* buffer) {
  reader = gettid();
  CHECK_EQ(read(channel[0], buffer, 4), 4);
  return NULL;
}

int main(void) {
  CHECK_OK(pipe(channel));
  char* buffer = allocate(9);
  pthread_t thread = start_thread(read_half, buffer);
  await_sleep(&reader);
  pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
  CHECK_OK(pthread_mutex_lock(&mutex));
  memset(buffer + 4, 'm', 4);
  CHECK_OK(pthread_mutex_unlock(&mutex));
  // Not to synchronise: this gives a runtime's background work time to protect the page again.
  CHECK_OK(poll(NULL, 0, 150));
  CHECK_EQ(write(channel[1], "kkkk", 4), 4);
  join_thread(thread);
  CHECK_OK(strcmp(buffer, "kkkkmmmm"));
}

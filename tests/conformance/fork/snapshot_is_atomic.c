// A child sees memory as it was at one moment, though another thread was writing all over it.
#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <string.h>
#include <unistd.h>

#include "../common/check.h"
#include "../common/children.h"
#include "../common/mappings.h"
#include "../common/threading.h"

enum { kPlaces = 4, kSpan = 1 << 20 };
static atomic_long global;
static atomic_long* places[kPlaces];
static atomic_int must_stop;

static void* count_everywhere(void* unused) {
  for (long round = 1; !must_stop; round++) {
    for (int i = 0; i < kPlaces; i++) *places[i] = round;
  }
  return unused;
}

int main(void) {
  char* mapping = map_private(kSpan);
  memset(mapping, 0, kSpan);
  places[0] = (atomic_long*)(mapping + kSpan - kPage);
  places[1] = &global;
  places[2] = (atomic_long*)mapping;
  places[3] = (atomic_long*)map_private(kPage);
  pthread_t thread = start_thread(count_everywhere, NULL);
  for (int round = 0; round < 10; round++) {
    for (long seen = global; global == seen;) sched_yield();
    pid_t child = fork_or_fail();
    if (child == 0) {
      for (int i = 1; i < kPlaces; i++) CHECK(*places[i - 1] >= *places[i]);
      CHECK(*places[0] - *places[kPlaces - 1] <= 1);
      _exit(0);
    }
    CHECK_OK(exit_code_of(child));
  }
  must_stop = 1;
  join_thread(thread);
}

// Memory that one thread maps is at once usable by a running thread, by the kernel on its behalf, and zeroed.
#include <fcntl.h>
#include <pthread.h>
#include <sched.h>
#include <sys/mman.h>
#include <unistd.h>

#include "../common/check.h"
#include "../common/mappings.h"
#include "../common/threading.h"

enum { kRounds = 20 };
static char* _Atomic offered;

static void* use_mappings(void* unused) {
  int zero = open("/dev/zero", O_RDONLY);
  for (int round = 0; round < kRounds; round++) {
    while (offered == NULL) sched_yield();
    CHECK_EQ(read(zero, offered + 1, 1), 1);
    CHECK(offered[0] == 1 && offered[kPage] == 0);
    offered[kPage] = 2;
    offered = NULL;
  }
  return unused;
}

int main(void) {
  pthread_t thread = start_thread(use_mappings, NULL);
  for (int round = 0; round < kRounds; round++) {
    char* mapping = round % 2 == 0 ? map_private(2 * kPage) : map_shared(2 * kPage);
    mapping[0] = 1;
    offered = mapping;
    while (offered != NULL) sched_yield();
    CHECK_EQ(mapping[kPage], 2);
    CHECK_OK(munmap(mapping, 2 * kPage));
  }
  join_thread(thread);
}

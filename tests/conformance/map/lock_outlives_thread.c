// Pages stay locked when the thread that locked them has gone, and so do those of malloc.
#include <sys/mman.h>

#include "../common/check.h"
#include "../common/heap.h"
#include "../common/mappings.h"
#include "../common/threading.h"
#include "../common/vm_flags.h"

static char *mapped, *allocated;

static void* lock_both(void* unused) {
  // A thread that has asked for its id takes its process along when it exits.
  CHECK(gettid() > 0);
  CHECK_OK(mlock(mapped = map_private(kPage), kPage));
  CHECK_OK(mlock(allocated = aligned_alloc(kPage, kPage), kPage));
  return unused;
}

static void* use_heap(void* unused) {
  for (int i = 0; i < 100; i++) free(memset(allocate(kPage), 1, kPage));
  ++*allocated;
  return unused;
}

int main(void) {
  char* early = memset(aligned_alloc(kPage, kPage), 1, kPage);
  CHECK_OK(mlock(early, kPage));
  run_in_thread(lock_both, NULL);
  CHECK_EQ(locked_kilobytes(), 3 * kPage / 1024);
  *allocated = 1;
  run_in_thread(use_heap, NULL);
  CHECK_EQ(*allocated, 2);
  CHECK_OK(munlock(early, kPage) | munlock(mapped, kPage) | munlock(allocated, kPage));
  CHECK_EQ(locked_kilobytes(), 0);
}

// A mapping that a worker grows, moves and shrinks keeps its content for every thread.
#include <string.h>
#include <sys/mman.h>

#include "../common/check.h"
#include "../common/heap.h"
#include "../common/mappings.h"
#include "../common/threading.h"

static void* grow(void* mapping) {
  char* grown = mremap(mapping, 2 * kPage, 1000 * kPage, MREMAP_MAYMOVE);
  CHECK(grown != MAP_FAILED);
  grown[999 * kPage] = 2;
  return grown;
}

static void* move_and_shrink(void* mapping) {
  char* target = map_private(3 * kPage);
  CHECK(mremap(mapping, 1000 * kPage, 3 * kPage, MREMAP_MAYMOVE | MREMAP_FIXED, target) == target);
  CHECK(mremap(target, 3 * kPage, 2 * kPage, 0) == target);
  CHECK(!can_read(target + 2 * kPage));
  return target;
}

int main(void) {
  char* mapping = memset(map_private(2 * kPage), 1, 2 * kPage);
  char* grown = run_in_thread(grow, mapping);
  CHECK(all_bytes_are(grown, 2 * kPage, 1) && all_bytes_are(grown + 2 * kPage, kPage, 0));
  CHECK_EQ(grown[999 * kPage], 2);
  char* moved = run_in_thread(move_and_shrink, grown);
  CHECK(all_bytes_are(moved, 2 * kPage, 1));
  CHECK(!can_read(grown));
}

// Every aligned allocator honours its alignment, and another thread can use and free the blocks.
#include <errno.h>
#include <malloc.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#include "../common/check.h"
#include "../common/heap.h"
#include "../common/mappings.h"
#include "../common/threading.h"

enum { kSize = 100, kMostBlocks = 64 };
static void* blocks[kMostBlocks];
static int count;

static void keep(void* block, size_t alignment) {
  CHECK(block != NULL);
  blocks[count++] = memset(block, 5, kSize);
  volatile uintptr_t address = (uintptr_t)block;
  CHECK_EQ(address % alignment, 0);
}

static void* create(void* unused) {
  void* block = NULL;
  for (size_t alignment = 8; alignment <= 1 << 21; alignment *= 4) {
    CHECK_OK(posix_memalign(&block, alignment, kSize));
    keep(block, alignment);
    keep(memalign(alignment, kSize), alignment);
    keep(aligned_alloc(alignment, alignment * (kSize / alignment + 1)), alignment);
  }
  keep(valloc(kSize), kPage);
  keep(pvalloc(kSize), kPage);
  CHECK_EQ(posix_memalign(&block, 24, kSize), EINVAL);
  return unused;
}

int main(void) {
  run_in_thread(create, NULL);
  for (int i = 0; i < count; i++) {
    CHECK(all_bytes_are(blocks[i], kSize, 5));
    free(blocks[i]);
  }
}

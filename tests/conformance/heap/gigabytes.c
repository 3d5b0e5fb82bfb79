// A block of gigabytes that is touched here and there passes between threads, and can be shrunk.
#include <stdlib.h>

#include "../common/check.h"
#include "../common/heap.h"
#include "../common/threading.h"

static const size_t kSize = 3UL << 30;
static const size_t kStride = 1UL << 27;

static void* create(void* unused) {
  CHECK(unused == NULL);
  char* block = allocate(kSize);
  for (size_t at = 0; at < kSize; at += kStride) block[at] = (char)(1 + at / kStride);
  block[kSize - 1] = 'z';
  return block;
}

int main(void) {
  char* block = run_in_thread(create, NULL);
  for (size_t at = 0; at < kSize; at += kStride)
    CHECK(block[at] == (char)(1 + at / kStride) && block[at + kStride / 2] == 0);
  CHECK_EQ(block[kSize - 1], 'z');
  char* shrunk = realloc(block, 100);
  CHECK(shrunk != NULL && shrunk[0] == 1);
  free(shrunk);
}

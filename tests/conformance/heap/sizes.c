// Blocks from 1 byte to megabytes are allocated, grown, shrunk and freed by different threads.
#include <malloc.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#include "../common/check.h"
#include "../common/heap.h"
#include "../common/threading.h"

enum { kBlocks = 22 };
static char* blocks[kBlocks];

static size_t size_of(int i) { return (1UL << i) + i; }

static void* create(void* unused) {
  for (int i = 0; i < kBlocks; i++) {
    blocks[i] = malloc(size_of(i));
    CHECK(blocks[i] != NULL && malloc_usable_size(blocks[i]) >= size_of(i));
    CHECK_EQ((uintptr_t)blocks[i] % 16, 0);
    memset(blocks[i], i + 1, malloc_usable_size(blocks[i]));
  }
  return unused;
}

static void* resize(void* factor) {
  for (int i = 0; i < kBlocks; i++) {
    blocks[i] = reallocarray(blocks[i], size_of(i), (size_t)factor);
    CHECK(blocks[i] != NULL && all_bytes_are(blocks[i], size_of(i), i + 1));
  }
  return NULL;
}

int main(void) {
  run_in_thread(create, NULL);
  run_in_thread(resize, (void*)3);
  run_in_thread(resize, (void*)1);
  for (int i = 0; i < kBlocks; i++) {
    CHECK(all_bytes_are(blocks[i], size_of(i), i + 1));
    free(blocks[i]);
  }
}

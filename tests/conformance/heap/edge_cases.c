// Impossible sizes fail with ENOMEM and leave the block alone. Size 0 and NULL behave as in glibc.
#include <errno.h>
#include <malloc.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#include "../common/check.h"
#include "../common/heap.h"
#include "../common/threading.h"

static volatile size_t huge = SIZE_MAX / 2;
static volatile size_t zero;
static void* volatile result;

static void* worker(void* unused) {
  char* volatile block = memset(allocate(10), 1, 10);
  CHECK((result = malloc(huge)) == NULL && errno == ENOMEM);
  CHECK((result = calloc(huge, 4)) == NULL && errno == ENOMEM);
  CHECK((result = realloc(block, huge)) == NULL && errno == ENOMEM);
  CHECK(all_bytes_are(block, 10, 1));
  CHECK((result = realloc(block, zero)) == NULL);

  void* volatile first = malloc(zero);
  void* volatile second = realloc(result, zero);
  CHECK(first != NULL && second != NULL && first != second);
  free(first);
  free(second);
  CHECK_EQ(malloc_usable_size(NULL), 0);
  return unused;
}

int main(void) {
  run_in_thread(worker, NULL);
  worker(NULL);
}

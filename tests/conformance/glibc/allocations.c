// Blocks that glibc allocates for the caller, or grows for it, pass between threads and back to free.
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "../common/check.h"
#include "../common/heap.h"
#include "../common/threading.h"

static char* line;
static size_t capacity = 4;
static char *copy, *formatted, *streamed;

static void* produce(void* unused) {
  copy = strdup("copied");
  CHECK(asprintf(&formatted, "%s %d", copy, 42) > 0);
  size_t size;
  FILE* stream = open_memstream(&streamed, &size);
  for (int i = 0; i < 1000; i++) CHECK(fputs("0123456789", stream) >= 0);
  CHECK_OK(fclose(stream));
  stream = fmemopen(streamed, size, "r");
  CHECK_EQ(getline(&line, &capacity, stream), 10000);
  CHECK_OK(fclose(stream));
  return unused;
}

int main(void) {
  line = allocate(capacity);
  run_in_thread(produce, NULL);
  CHECK_OK(strcmp(formatted, "copied 42"));
  CHECK_OK(strcmp(line, streamed));
  char* grown = realloc(copy, 100000);
  CHECK(grown != NULL && strcmp(grown, "copied") == 0);
  free(grown);
  free(formatted);
  free(streamed);
  free(line);
}

// Threads share a stream and lose or tear no line, with glibc's buffer and with a malloc'ed one from setvbuf.
#include <stdio.h>
#include <stdlib.h>

#include "../common/check.h"
#include "../common/heap.h"
#include "../common/mappings.h"
#include "../common/threading.h"

enum { kThreads = 4, kLines = 500, kBufferSize = 5000 };
static FILE* stream;

static void* write_lines(void* index) {
  for (int i = 0; i < kLines; i++) CHECK(fprintf(stream, "%ld %d\n", (long)index, i) > 0);
  return NULL;
}

static void write_and_verify(char* buffer) {
  stream = fdopen(create_file(1, '?'), "w+");
  CHECK(stream != NULL);
  if (buffer != NULL) CHECK_OK(setvbuf(stream, buffer, _IOFBF, kBufferSize));
  run_in_threads(kThreads, write_lines);
  rewind(stream);
  long next[kThreads] = {0};
  for (char line[32]; fgets(line, sizeof line, stream) != NULL;) {
    int writer = line[0] - '0';
    CHECK(writer >= 0 && writer < kThreads);
    CHECK_EQ(strtol(line + 1, NULL, 10), next[writer]++);
  }
  for (int i = 0; i < kThreads; i++) CHECK_EQ(next[i], kLines);
  CHECK_OK(fclose(stream));
  free(buffer);
}

int main(void) {
  write_and_verify(NULL);
  write_and_verify(allocate(kBufferSize));
}

// Threads that are created one after another, 100,000 of them with NVTEST_SOAK=1, use bounded memory.
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "../common/check.h"
#include "../common/heap.h"
#include "../common/threading.h"

enum { kWarmUp = 200, kSlackPages = 8192, kSlackMappings = 200 };

static long resident_pages(void) {
  FILE* file = fopen("/proc/self/statm", "r");
  char line[128];
  CHECK(file != NULL && fgets(line, sizeof line, file) != NULL);
  CHECK_OK(fclose(file));
  return strtol(strchr(line, ' '), NULL, 10);
}

// Memory in a memfd stays allocated whether or not any process has it resident.
static long pages_in_memory_files(void) {
  long pages = 0;
  struct stat status;
  for (int fd = 3; fd < 1024; fd++) {
    if (fstat(fd, &status) == 0 && fcntl(fd, F_GET_SEALS) >= 0) pages += status.st_blocks / 8;
  }
  return pages;
}

static long mapping_count(void) {
  FILE* file = fopen("/proc/self/maps", "r");
  CHECK(file != NULL);
  long lines = 0;
  for (int c; (c = getc(file)) != EOF;) lines += c == '\n';
  CHECK_OK(fclose(file));
  return lines;
}

static void* worker(void* count) {
  ++*(long*)count;
  free(allocate(100));
  return memset(allocate(1000), 1, 1000);
}

int main(void) {
  const char* soak = getenv("NVTEST_SOAK");
  long total = soak != NULL && strcmp(soak, "1") == 0 ? 100000 : 1500;
  long* count = allocate(sizeof *count);
  for (long i = 0; i < kWarmUp; i++) free(run_in_thread(worker, count));
  long pages = resident_pages() + pages_in_memory_files();
  long mappings = mapping_count();
  for (long i = kWarmUp; i < total; i++) free(run_in_thread(worker, count));
  CHECK_EQ(*count, total);
  CHECK(resident_pages() + pages_in_memory_files() - pages < kSlackPages);
  CHECK(mapping_count() - mappings < kSlackMappings);
}

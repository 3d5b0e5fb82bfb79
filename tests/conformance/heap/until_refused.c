// Where the kernel does not overcommit, whatever malloc and mmap have given can be used, and asking for more
// fails.
#include <string.h>
#include <sys/mman.h>

#include "../common/check.h"
#include "../common/mappings.h"
#include "../common/threading.h"

enum { kBlock = 4 << 20, kMostBlocks = 1 << 16 };
static char* blocks[kMostBlocks];

// In kilobytes, or -1 if the kernel overcommits.
static long commit_limit(void) {
  FILE* rule = fopen("/proc/sys/vm/overcommit_memory", "r");
  if (rule == NULL || fgetc(rule) != '2') return -1;
  FILE* sizes = fopen("/proc/meminfo", "r");
  CHECK(sizes != NULL);
  long limit = -1;
  for (char line[256]; limit < 0 && fgets(line, sizeof line, sizes) != NULL;)
    sscanf(line, "CommitLimit: %ld", &limit);
  return limit;
}

static char* take_block(bool maps) {
  if (!maps) return malloc(kBlock);
  char* block = mmap(NULL, kBlock, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  return block != MAP_FAILED ? block : NULL;
}

static void* fill_memory(void* limit) {
  long count = 0;
  while (count < kMostBlocks && (blocks[count] = take_block(count % 2 != 0)) != NULL) count++;
  CHECK_EQ(errno, ENOMEM);
  CHECK(count * (kBlock >> 10) > (long)limit / 8 && count * (kBlock >> 10) < (long)limit);
  for (long i = 0; i < count; i++) {
    for (size_t offset = 0; offset < kBlock; offset += kPage) blocks[i][offset] = 1;
  }
  return NULL;
}

// It takes all that is left of the machine's memory, so it runs only where it is asked to.
int main(void) {
  const long limit = getenv("NVTEST_FILL_MEMORY") != NULL ? commit_limit() : -1;
  if (limit >= 0) run_in_thread(fill_memory, (void*)limit);
}

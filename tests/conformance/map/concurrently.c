// Threads that map, protect and unmap at the same time never get overlapping or dirty memory.
#include <string.h>
#include <sys/mman.h>

#include "../common/check.h"
#include "../common/heap.h"
#include "../common/mappings.h"
#include "../common/threading.h"

static void* churn(void* index) {
  unsigned char mark = (unsigned char)((long)index + 1);
  for (size_t round = 0; round < 100; round++) {
    size_t size = (1 + round % 5) * kPage;
    char* mapping = map_private(size);
    CHECK(all_bytes_are(mapping, size, 0));
    memset(mapping, mark, size);
    CHECK_OK(mprotect(mapping, kPage, PROT_READ));
    CHECK(all_bytes_are(mapping, size, mark));
    CHECK_OK(munmap(mapping, size));
  }
  return NULL;
}

int main(void) { run_in_threads(4, churn); }

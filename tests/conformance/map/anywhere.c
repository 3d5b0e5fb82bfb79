// A program that tries fixed addresses all over the address space gets a mapping or an error, and goes on.
#include <sys/mman.h>

#include "../common/check.h"
#include "../common/mappings.h"
#include "../common/threading.h"

static void* try_addresses(void* unused) {
  const size_t step = 1UL << 39;
  int count = 0;
  for (char* place = (char*)(step / 2); place < (char*)(250 * step); place += step) {
    char* page = map_private(kPage);
    // Only what the program itself has there must be left alone.
    if (msync(place, kPage, MS_ASYNC) == 0) continue;
    char* moved = mremap(page, kPage, kPage, MREMAP_MAYMOVE | MREMAP_FIXED, place);
    char* mapped = mmap(place, kPage, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0);
    CHECK(moved == mapped && (mapped == place || errno == ENOMEM));
    if (mapped == place) count += ++*mapped;
  }
  CHECK(count > 200);
  return unused;
}

int main(void) { run_in_thread(try_addresses, NULL); }

/* Maps a page at the given address, and then asks for its store. */
#include <nvthreads.h>
#include <sys/mman.h>

#include "../support/check.h"

int main(int argc, char** argv) {
  CHECK(argc == 2);
  char* page = (char*)strtoull(argv[1], NULL, 0);
  CHECK(mmap(page, PAGE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED_NOREPLACE, -1, 0) ==
        page);
  *page = 1;
  CHECK_ERRNO(nvopen(NULL) == -1, EADDRINUSE);
  CHECK(*page == 1);
  return nvmalloc(1, "object") != NULL;
}

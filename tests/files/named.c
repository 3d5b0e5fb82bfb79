// named STEPS [crash|abort]: counts in a file and in a named object, in the same regions.
#include <nvthreads.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/mman.h>

#include "../conformance/common/threading.h"

int main(int argc, char** argv) {
  const int file = open("data", O_RDWR | O_CREAT, 0600);
  CHECK_OK(ftruncate(file, sizeof(long)));
  const bool aborts = argc > 2 && strcmp(argv[2], "abort") == 0;
  if (aborts) nvbegin();
  long* in_file = mmap(NULL, sizeof(long), PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
  if (aborts) nvabort();
  long* in_store = nvmalloc(sizeof(long), "count");
  CHECK(in_file != MAP_FAILED && in_store != NULL);
  CHECK_EQ(*in_file, *in_store);
  dprintf(STDOUT_FILENO, "%ld %s\n", *in_file, nvcrashed() ? "crashed" : "clean");
  for (long step = atol(argv[1]); step > 0; step--) nvbegin(), ++*in_file, ++*in_store, nvend();
  nvbegin();
  CHECK_EQ(pwrite(file, "more than fits", 14, 0), 14);
  nvabort();
  CHECK_EQ(lseek(file, 0, SEEK_END), sizeof(long));
  CHECK_OK(nvsync());
  if (argc == 2) return 0;
  nvbegin(), ++*in_file;
  raise(SIGKILL);
}

// It has 200 descriptors and a mapped file, and its test changes the limit on descriptors between runs.
#include <sys/mman.h>

#include "../job.h"

enum { kPipes = 100 };

int main(void) {
  put_file("file", O_CREAT, "mapped");
  const int file = open("file", O_RDWR);
  char* mapped = mmap(NULL, 1, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
  CHECK(mapped != MAP_FAILED && close(file) == 0);
  int ends[kPipes][2];
  for (int i = 0; i < kPipes; i++) CHECK_OK(pipe(ends[i]));
  for (int run = 0; run < 2; run++) {
    for (int i = 0; i < kPipes; i++) write_text(ends[i][1], "kept");
    stop_and_resume();
    for (int i = 0; i < kPipes; i++) expect_text(ends[i][0], "kept");
    mapped[run] = 'X';
    CHECK(mmap(NULL, 1, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) != MAP_FAILED);
  }
  expect_file("file", "XXpped");
}

// Has 16 MiB of data and 48 of zeros. It is stopped after filling the data, after rewriting all of it twice,
// after rewriting a sixteenth, and after freeing it.
#include <sys/mman.h>

#include "../job.h"

enum { kPage = 4096, kData = 16 << 20, kZeros = 48 << 20 };

int main(void) {
  char* data = mmap(NULL, kData + kZeros, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  CHECK(data != MAP_FAILED);
  for (volatile char* zero = data + kData; zero < data + kData + kZeros; zero += kPage) *zero = 0;
  for (int round = 1; round <= 3; round++) {
    memset(data, round, kData);
    stop_and_resume();
  }
  for (size_t offset = 0; offset < kData; offset += 16L * kPage) data[offset]++;
  stop_and_resume();
  for (size_t offset = 0; offset < kData; offset += kPage)
    CHECK_EQ(data[offset], offset % (16L * kPage) == 0 ? 4 : 3);
  CHECK_OK(munmap(data, kData));
  stop_and_resume();
}

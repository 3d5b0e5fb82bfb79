// The program break is one for all threads, and so is the memory below it.
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "../common/check.h"
#include "../common/heap.h"
#include "../common/threading.h"

enum { kSize = 1 << 20 };

static void* extend(void* earlier) {
  CHECK(all_bytes_are(earlier, kSize, 1));
  char* memory = sbrk(kSize);
  CHECK(memory != (char*)-1 && all_bytes_are(memory, kSize, 0));
  memset(earlier, 3, kSize);
  return memset(memory, 2, kSize);
}

int main(void) {
  char* earlier = sbrk(kSize);
  CHECK(earlier != (char*)-1);
  char* later = run_in_thread(extend, memset(earlier, 1, kSize));
  CHECK(all_bytes_are(earlier, kSize, 3) && all_bytes_are(later, kSize, 2));
  CHECK_EQ(syscall(SYS_brk, 0), later + kSize);
  CHECK(sbrk(-kSize) == later + kSize);
}

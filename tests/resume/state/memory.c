// Every kind of mapping comes back, as it was at the commit, and the job can still grow, load libraries and
// fork.
#include <dlfcn.h>
#include <setjmp.h>
#include <sys/mman.h>
#include <sys/wait.h>

#include "../job.h"

enum { kSize = 4 << 20 };
static sigjmp_buf recovery;

static void recover(int signal) { siglongjmp(recovery, signal); }

static char* map(int flags, int file) {
  char* memory = mmap(NULL, kSize, PROT_READ | PROT_WRITE, flags, file, 0);
  CHECK(memory != MAP_FAILED);
  return memory;
}

int main(void) {
  const int file = open("mapped", O_RDWR | O_CREAT, 0600);
  CHECK_OK(ftruncate(file, kSize));
  char* parts[] = {map(MAP_PRIVATE | MAP_ANONYMOUS, -1),
                   map(MAP_SHARED | MAP_ANONYMOUS, -1),
                   map(MAP_PRIVATE, file),
                   map(MAP_SHARED, file),
                   sbrk(kSize),
                   malloc(kSize)};
  enum { kParts = sizeof parts / sizeof *parts };
  CHECK_OK(close(file));
  char* freed = map(MAP_PRIVATE | MAP_ANONYMOUS, -1);
  memset(freed, 1, kSize);
  double (*cosine)(double) = dlsym(dlopen("libm.so.6", RTLD_LAZY), "cos");
  for (int i = 0; i < kParts; i++) parts[i][kSize - 1 - i] = (char)(10 + i);
  stop_and_resume();

  CHECK_EQ(freed[kSize / 2], 1);
  CHECK_OK(madvise(freed, kSize, MADV_DONTNEED) | mprotect(freed, 4096, PROT_NONE));
  stop_and_resume();

  for (int i = 0; i < kParts; i++) CHECK(parts[i][kSize - 1 - i]++ == 10 + i && parts[i][8192 + i]++ == 0);
  die_once();
  CHECK(freed[kSize / 2] == 0 && cosine(0) == 1 && dlopen("libresolv.so.2", RTLD_NOW) != NULL);
  signal(SIGSEGV, recover);
  if (sigsetjmp(recovery, 1) == 0) CHECK_NEVER_RETURNS(*(volatile char*)freed);
  parts[3] = mremap(parts[3], kSize, 2UL * kSize, MREMAP_MAYMOVE);
  CHECK(parts[3] != MAP_FAILED && parts[3][kSize - 4] == 14);

  const pid_t child = fork();
  CHECK(child >= 0);
  if (child == 0) {
    for (int i = 0; i < 1000; i++) *(volatile char*)malloc(10000) = 1;
    parts[0][0] = parts[1][0] = 1;
    _exit(nanoseconds(CLOCK_MONOTONIC) > 0 ? 0 : 1);
  }
  int status = -1;
  CHECK(waitpid(child, &status, 0) == child && status == 0 && parts[0][0] == 0 && parts[1][0] == 1);
}

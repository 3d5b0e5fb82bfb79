// Code that one thread generates, and later rewrites, runs in another and can make system calls.
#include <pthread.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "../common/check.h"
#include "../common/mappings.h"
#include "../common/threading.h"

static char* code;
static pthread_barrier_t step;

static void emit(const unsigned char* bytes, size_t size) {
  CHECK_OK(mprotect(code, kPage, PROT_READ | PROT_WRITE));
  memcpy(code, bytes, size);
  CHECK_OK(mprotect(code, kPage, PROT_READ | PROT_EXEC));
}

static void* compile(void* unused) {
  static const unsigned char kGetpid[] = {0xb8, SYS_getpid, 0, 0, 0, 0x0f, 0x05, 0xc3};  // mov; syscall; ret
  static const unsigned char kConstant[] = {0xb8, 42, 0, 0, 0, 0xc3};                    // mov; ret
  code = map_private(kPage);
  emit(kGetpid, sizeof kGetpid);
  pthread_barrier_wait(&step);
  pthread_barrier_wait(&step);
  // A compiler may read its code back, to patch or move it.
  CHECK_OK(memcmp(code, kGetpid, sizeof kGetpid));
  emit(kConstant, sizeof kConstant);
  return unused;
}

int main(void) {
  CHECK_OK(pthread_barrier_init(&step, NULL, 2));
  pthread_t thread = start_thread(compile, NULL);
  pthread_barrier_wait(&step);
  int (*function)(void) = (int (*)(void))code;
  for (int i = 0; i < kHotCalls; i++) CHECK_EQ(function(), getpid());
  pthread_barrier_wait(&step);
  join_thread(thread);
  CHECK_EQ(function(), 42);
}

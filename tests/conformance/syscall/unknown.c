// A call that the library does not know is missing, and is never taken for another.
#include <signal.h>
#include <sys/syscall.h>

#include "../common/check.h"
#include "../common/signals.h"
#include "../common/threading.h"

// A kernel without 32-bit calls faults instead.
static void leave(int signal) { _exit(signal != SIGSEGV); }

static void* call(void* unused) {
  for (int i = 0; i < kHotCalls; i++) CHECK(syscall(511) == -1 && syscall(100000) == -1);
  // That is getpid to int 0x80, and writev to syscall.
  long result = SYS_writev;
  __asm__ volatile("int $0x80" : "+a"(result) : "D"(-1L) : "r8", "r9", "r10", "r11", "memory");
  CHECK(result == getpid() || result == -ENOSYS || result == -EPERM);
  return unused;
}

int main(void) {
  set_handler(SIGSEGV, leave, 0);
  run_in_thread(call, NULL);
}

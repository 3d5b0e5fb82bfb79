// A hot system-call site can still be entered by a jump to the call itself, or to the instruction after it.
#include <sys/syscall.h>
#include <unistd.h>

#include "../common/check.h"
#include "../common/threading.h"

long enter_at_top(void);
long enter_at_call(long number);
long enter_after_call(long result);
__asm__(
    ".text\n"
    "enter_at_call: mov %rdi, %rax; jmp 1f\n"
    "enter_after_call: mov %rdi, %rax; jmp 2f\n"
    "enter_at_top: mov $39, %eax\n"
    "1: syscall\n"
    "2: cmp $-4096, %rax; ret");

static void* worker(void* unused) {
  for (int i = 0; i < kHotCalls; i++) CHECK_EQ(enter_at_top(), getpid());
  CHECK_EQ(enter_at_call(SYS_gettid), gettid());
  CHECK_EQ(enter_after_call(42), 42);
  return unused;
}

int main(void) {
  run_in_threads(4, worker);
  worker(NULL);
}

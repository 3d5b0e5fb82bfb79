// A hot system-call site leaves the argument registers and the 128 bytes below the stack pointer alone.
// Fills them with `pattern`, calls getpid, and returns the bits that have changed anywhere.

#include "../common/check.h"
#include "../common/threading.h"

long changes_across_call(long pattern);
__asm__(
    ".text\nchanges_across_call:\n"
    "push %rbx; mov %rdi, %rbx\n"
    ".irp register,rsi,rdx,r8,r9,r10\n mov %rbx, %\\register\n.endr\n"
    ".irp slot,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15,16\n mov %rbx, -8*\\slot(%rsp)\n.endr\n"
    "mov $39, %eax; syscall; cmp $-4096, %rax\n"
    "xor %eax, %eax\n"
    ".irp register,rdi,rsi,rdx,r8,r9,r10\n xor %rbx, %\\register; or %\\register, %rax\n.endr\n"
    ".irp slot,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15,16\n"
    "mov -8*\\slot(%rsp), %rcx; xor %rbx, %rcx; or %rcx, %rax\n.endr\n"
    "pop %rbx; ret");

static void* worker(void* unused) {
  for (long i = 0; i < kHotCalls; i++) CHECK_EQ(changes_across_call(0x0123456789abcdef + i), 0);
  return unused;
}

int main(void) {
  run_in_threads(2, worker);
  worker(NULL);
}

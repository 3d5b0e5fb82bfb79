// Makes the common calls many times: from a thread, from one that cannot be cancelled, and in the shapes that
// later releases of glibc give them.
#include <poll.h>
#include <pthread.h>
#include <sys/random.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "../support/check.h"

enum { kRounds = 2000 };

// Each takes a call's number, and passes it through the stack.
long after_store(long number);
long after_load(long number);
long in_frame(long number);
__asm__(
    ".text\n"
    "after_store: mov %rdi, %rax; mov %rdi, %r11; mov %r11, -8(%rsp); syscall; add -8(%rsp), %rax; ret\n"
    "after_load: push %rdi; push %rbx; xor %eax, %eax; mov 8(%rsp), %rax; syscall; pop %rbx; pop %rdi; "
    "ret\n"
    "in_frame: push %rbp; mov %rsp, %rbp; push %rdi; mov -8(%rbp), %rax; syscall; leave; ret; nop\n");

static void* call_often(void* cancel_state) {
  pthread_setcancelstate((int)(long)cancel_state, NULL);
  int channel[2];
  CHECK(pipe(channel) == 0);
  for (int round = 0; round < kRounds; round++) {
    char byte = 0;
    CHECK(getrandom(&byte, 1, 0) == 1);
    CHECK(write(channel[1], &byte, 1) == 1);
    CHECK(poll(&(struct pollfd){channel[0], POLLIN, 0}, 1, -1) == 1);
    CHECK(read(channel[0], &byte, 1) == 1);
    const long number = round % 2 == 0 ? SYS_getpid : SYS_getuid;
    CHECK(after_store(number) == syscall(number) + number);
    CHECK(after_load(number) == syscall(number));
    CHECK(in_frame(number) == syscall(number));
  }
  return NULL;
}

int main(void) {
  for (long state = PTHREAD_CANCEL_ENABLE; state <= PTHREAD_CANCEL_DISABLE; state++) {
    pthread_t thread;
    CHECK(pthread_create(&thread, NULL, call_often, (void*)state) == 0);
    CHECK(pthread_join(thread, NULL) == 0);
  }
}

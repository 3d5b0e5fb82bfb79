// Each thread has its own alternate stack, here from malloc. A new thread starts with none.
#include <signal.h>
#include <stdint.h>

#include "../common/check.h"
#include "../common/heap.h"
#include "../common/signals.h"
#include "../common/threading.h"

enum { kStackSize = 64 * 1024 };
static __thread volatile uintptr_t handler_frame;

static void handle(int signal) {
  stack_t current;
  CHECK_OK(sigaltstack(NULL, &current));
  CHECK_EQ(current.ss_flags, signal == SIGUSR1 ? SS_ONSTACK : 0);
  handler_frame = (uintptr_t)__builtin_frame_address(0);
}

static void* use_own_stack(void* unused) {
  stack_t stack = {.ss_sp = allocate(kStackSize), .ss_size = kStackSize};
  stack_t inherited;
  CHECK_OK(sigaltstack(&stack, &inherited));
  CHECK_EQ(inherited.ss_flags, SS_DISABLE);
  CHECK_OK(raise(SIGUSR1));
  CHECK(handler_frame - (uintptr_t)stack.ss_sp < kStackSize);
  CHECK_OK(raise(SIGUSR2));
  CHECK(handler_frame - (uintptr_t)stack.ss_sp >= kStackSize);
  return unused;
}

int main(void) {
  set_handler(SIGUSR1, handle, SA_ONSTACK);
  set_handler(SIGUSR2, handle, 0);
  use_own_stack(NULL);
  run_in_threads(3, use_own_stack);
  CHECK_OK(raise(SIGUSR1));
}

// The main thread's stack grows as far as its limit allows, even one that is raised after the first thread,
// and so does a forked child's.
#include <alloca.h>
#include <stdbool.h>
#include <sys/resource.h>

#include "../common/check.h"
#include "../common/children.h"
#include "../common/threading.h"

// The kernel keeps at least 128 MiB free below the stack.
static const size_t kDepth = 40 << 20;

static void* increment(void* value) {
  ++*(char*)value;
  return NULL;
}

__attribute__((noinline)) static void use_stack(size_t depth, bool with_thread) {
  char* bottom = alloca(depth);
  *(volatile char*)bottom = 1;
  with_thread ? run_in_thread(increment, bottom) : increment(bottom);
  CHECK_EQ(*(volatile char*)bottom, 2);
}

int main(void) {
  use_stack(1, true);
  struct rlimit limit;
  CHECK_OK(getrlimit(RLIMIT_STACK, &limit));
  if (limit.rlim_max < 3 * kDepth) return 0;
  limit.rlim_cur = 3 * kDepth;
  CHECK_OK(setrlimit(RLIMIT_STACK, &limit));
  use_stack(kDepth, true);
  const pid_t child = fork_or_fail();
  if (child != 0) return exit_code_of(child);
  use_stack(2 * kDepth, false);
}

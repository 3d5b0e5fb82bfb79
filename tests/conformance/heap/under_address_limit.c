// A program that starts under ulimit -v can use most of what that allows for its heap, with threads too.
#include <string.h>
#include <sys/resource.h>

#include "../common/check.h"
#include "../common/heap.h"
#include "../common/threading.h"

static const size_t kLimit = 1 << 30;

static void* use_half(void* unused) {
  char* block = allocate(kLimit / 2);
  block[0] = block[kLimit / 2 - 1] = 1;
  void* volatile beyond = malloc(kLimit);
  CHECK(beyond == NULL && errno == ENOMEM);
  free(block);
  return unused;
}

int main(int count, char* arguments[]) {
  if (count == 1) {
    CHECK_OK(setrlimit(RLIMIT_AS, &(struct rlimit){kLimit, kLimit}));
    CHECK_NEVER_RETURNS(execl(arguments[0], arguments[0], "limited", NULL));
  }
  use_half(NULL);
  run_in_thread(use_half, NULL);
}

// A thread runs on a malloc'ed stack, which is ordinary memory again after the join.
#include <stdlib.h>
#include <string.h>

#include "../common/check.h"
#include "../common/heap.h"
#include "../common/threading.h"
#include "../common/user_stack.h"

static void* check_filled(void* block) {
  CHECK(all_bytes_are(block, kStackSize, 9));
  return NULL;
}

int main(void) {
  for (int round = 0; round < 5; round++) {
    char* stack = allocate(kStackSize);
    run_on_stack(stack);
    memset(stack, 9, kStackSize);
    run_in_thread(check_filled, stack);
    free(stack);
  }
}

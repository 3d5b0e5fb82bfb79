// A thread runs on a mapping or a global array that the program supplies, which is free again after the join.
#include <string.h>
#include <sys/mman.h>

#include "../common/check.h"
#include "../common/mappings.h"
#include "../common/user_stack.h"

static _Alignas(4096) char global_stack[kStackSize];

int main(void) {
  for (int round = 0; round < 10; round++) {
    char* stack = map_private(kStackSize);
    run_on_stack(stack);
    CHECK_OK(munmap(stack, kStackSize));
    run_on_stack(global_stack);
    memset(global_stack, 0xff, kStackSize);
  }
}

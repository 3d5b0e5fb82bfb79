// mprotect works on a page-aligned malloc block, for every thread, and can be undone.
#include <stdlib.h>
#include <sys/mman.h>

#include "../common/check.h"
#include "../common/mappings.h"
#include "../common/threading.h"

static char* block;

static void* check_protected(void* unused) {
  CHECK(block[0] == 1 && !can_write(block));
  CHECK(can_write(block + kPage));
  return unused;
}

static void* overwrite(void* unused) {
  block[0] = 2;
  return unused;
}

int main(void) {
  block = aligned_alloc(kPage, 2 * kPage);
  CHECK(block != NULL);
  block[0] = 1;
  CHECK_OK(mprotect(block, kPage, PROT_READ));
  run_in_thread(check_protected, NULL);
  check_protected(NULL);
  CHECK_OK(mprotect(block, kPage, PROT_READ | PROT_WRITE));
  run_in_thread(overwrite, NULL);
  CHECK_EQ(block[0], 2);
  free(block);
}

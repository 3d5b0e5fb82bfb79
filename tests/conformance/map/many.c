// More small mappings than the kernel's limit are possible where they merge, and over half of it where they
// do not. A child gets them all.
#include <sys/mman.h>

#include "../common/check.h"
#include "../common/children.h"
#include "../common/mappings.h"
#include "../common/servant.h"

enum { kCount = 140000, kApart = 40000, kStride = 1000 };
static char* pages[kCount];

static void* check_some(void* unused) {
  for (int i = 0; i < kCount; i += kStride) CHECK_EQ(*pages[i], (char)(i / kStride));
  CHECK(can_write(pages[0]) && !can_write(pages[1]));
  return unused;
}

int main(void) {
  start_servant();
  for (int i = 0; i < kCount; i++) pages[i] = map_private(kPage);
  for (int i = 0; i < kCount; i += kStride) *pages[i] = (char)(i / kStride);
  for (int i = 1; i < kApart; i += 2) CHECK_OK(mprotect(pages[i], kPage, PROT_READ));
  run_everywhere(check_some);
  const pid_t child = fork_or_fail();
  if (child == 0) _exit(check_some(NULL) != NULL);
  CHECK_OK(exit_code_of(child));
}

// Huge pages are to be had by any thread where the machine has some. A forked child gets a copy of private
// ones.
#include <sys/mman.h>

#include "../common/check.h"
#include "../common/children.h"
#include "../common/mappings.h"
#include "../common/servant.h"
#include "../common/vm_flags.h"

static const size_t kHugePage = 2 << 20;
static char *early, *private, *shared;

static char* map_huge(int type) {
  char* pages = mmap(NULL, kHugePage, PROT_READ | PROT_WRITE, type | MAP_ANONYMOUS | MAP_HUGETLB, -1, 0);
  if (pages != MAP_FAILED) return pages;
  CHECK(errno == ENOMEM || errno == EINVAL);
  CHECK(puts("no huge pages") >= 0);
  exit(0);
}

static void* map_both(void* unused) {
  private = map_huge(MAP_PRIVATE);
  shared = map_huge(MAP_SHARED);
  return unused;
}

static void* increment(void* unused) {
  CHECK(has_vm_flag(private, "ht") && has_vm_flag(shared, "ht"));
  ++early[kPage];
  ++private[kPage];
  ++shared[kPage];
  return unused;
}

int main(void) {
  early = mmap(NULL, kHugePage, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_HUGETLB, -1, 0);
  if (early != MAP_FAILED) early[kPage] = 10;
  start_servant();
  run_in_thread(map_both, NULL);
  run_everywhere(increment);
  const pid_t child = fork_or_fail();
  if (child == 0) _exit(private[kPage]++ == 3 && shared[kPage]++ == 3 ? 0 : 1);
  CHECK_OK(exit_code_of(child));
  CHECK(early[kPage] == 13 && private[kPage] == 3 && shared[kPage] == 4);
}

// mlockall holds for every thread and for later mappings, whether it comes before the first thread or after.
#include <sys/mman.h>

#include "../common/check.h"
#include "../common/heap.h"
#include "../common/mappings.h"
#include "../common/servant.h"
#include "../common/vm_flags.h"

static char *old, *new;
static bool is_locked = true;

static void* map_new(void* unused) {
  new = map_private(kPage);
  unsigned char resident = 0;
  CHECK_OK(mincore(new, kPage, &resident));
  CHECK_EQ(resident & 1, is_locked);
  free(memset(allocate(8 << 20), 1, 8 << 20));
  return unused;
}

static void* check_all(void* unused) {
  CHECK_EQ(has_vm_flag(old, "lo"), is_locked);
  CHECK_EQ(has_vm_flag(new, "lo"), is_locked);
  CHECK_EQ(has_vm_flag(&unused, "lo"), is_locked);
  return unused;
}

static void* lock_all(void* unused) {
  CHECK_OK(mlockall(MCL_CURRENT | MCL_FUTURE));
  is_locked = true;
  return unused;
}

static void map_and_check(void) {
  run_in_servant(map_new);
  run_everywhere(check_all);
}

int main(void) {
  // It takes a privilege, or a high limit.
  char* trial = mmap(NULL, 1 << 30, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_LOCKED, -1, 0);
  if (trial == MAP_FAILED) return 0;
  CHECK_OK(munmap(trial, 1 << 30));

  old = map_private(kPage);
  lock_all(NULL);
  start_servant();
  map_and_check();
  CHECK_OK(munlockall());
  is_locked = false;
  map_and_check();
  CHECK_FAILS(mlockall(MCL_ONFAULT), EINVAL);
  run_in_thread(lock_all, NULL);
  map_and_check();
}

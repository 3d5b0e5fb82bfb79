// A child shares MAP_SHARED memory, keeps protections, and obeys MADV_WIPEONFORK and MADV_DONTFORK.
#include <sys/mman.h>
#include <unistd.h>

#include "../common/check.h"
#include "../common/children.h"
#include "../common/mappings.h"
#include "../common/threading.h"

static char *shared, *read_only, *wiped, *withheld;

static void* make_mappings(void* unused) {
  shared = map_shared(kPage);
  read_only = map_private(kPage);
  wiped = map_private(kPage);
  withheld = map_private(kPage);
  *read_only = *wiped = *withheld = 1;
  CHECK_OK(mprotect(read_only, kPage, PROT_READ));
  CHECK_OK(madvise(wiped, kPage, MADV_WIPEONFORK));
  CHECK_OK(madvise(withheld, kPage, MADV_DONTFORK));
  return unused;
}

int main(void) {
  run_in_thread(make_mappings, NULL);
  pid_t child = fork_or_fail();
  if (child == 0) {
    CHECK(*read_only == 1 && !can_write(read_only));
    CHECK_EQ(*wiped, 0);
    CHECK(!can_read(withheld));
    *shared = 2;
    _exit(0);
  }
  CHECK_OK(exit_code_of(child));
  CHECK(*shared == 2 && *wiped == 1 && *withheld == 1);
}

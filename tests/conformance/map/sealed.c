// A sealed mapping cannot be changed by any thread, nor by a forked child. A memfd that has been sealed
// against new writers can still be written by every thread.
#include <fcntl.h>
#include <sys/mman.h>

#include "../common/check.h"
#include "../common/children.h"
#include "../common/mappings.h"
#include "../common/servant.h"

enum { kMseal = 462 };
static char *early, *late, *shared;

static void* try_changes(void* unused) {
  char* sealed[] = {early, late};
  for (int i = 0; i < 2; i++) {
    CHECK_FAILS(munmap(sealed[i], kPage), EPERM);
    CHECK_FAILS(mprotect(sealed[i], kPage, PROT_NONE), EPERM);
    CHECK_FAILS(mremap(sealed[i], kPage, 2 * kPage, MREMAP_MAYMOVE), EPERM);
    CHECK_FAILS(mmap(sealed[i], kPage, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0), EPERM);
    CHECK_EQ(*sealed[i], 1);
  }
  return unused;
}

static void* write_shared(void* unused) {
  ++*shared;
  return unused;
}

int main(void) {
  early = memset(map_private(kPage), 1, kPage);
  CHECK_OK(mprotect(early, kPage, PROT_READ));
  const bool has_mseal = syscall(kMseal, early, kPage, 0) == 0;
  start_servant();

  const int file = memfd_create("sealed", MFD_ALLOW_SEALING);
  CHECK_OK(ftruncate(file, kPage));
  shared = map_or_fail(NULL, kPage, PROT_READ | PROT_WRITE, MAP_SHARED, file);
  CHECK_OK(fcntl(file, F_ADD_SEALS, F_SEAL_FUTURE_WRITE));
  run_everywhere(write_shared);
  CHECK_EQ(*shared, 3);
  CHECK_OK(munmap(shared, kPage));
  CHECK_OK(fcntl(file, F_ADD_SEALS, F_SEAL_WRITE));
  if (!has_mseal) return 0;

  late = memset(map_private(kPage), 1, kPage);
  CHECK_OK(syscall(kMseal, late, kPage, 0));
  run_everywhere(try_changes);
  const pid_t child = fork_or_fail();
  if (child == 0) _exit(try_changes(NULL) != NULL);
  CHECK_OK(exit_code_of(child));
}

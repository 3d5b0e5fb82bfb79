// On a file system with DAX, MAP_SYNC holds in every thread. Elsewhere it is refused.
#include <sys/mman.h>

#include "../common/check.h"
#include "../common/mappings.h"
#include "../common/servant.h"
#include "../common/vm_flags.h"

static char *early, *late;

static char* map_synchronously(void) {
  return mmap(NULL, kPage, PROT_READ | PROT_WRITE, MAP_SHARED_VALIDATE | MAP_SYNC, create_file(kPage, 1), 0);
}

static void* expect_synchronous(void* unused) {
  CHECK(has_vm_flag(early, "sf") && has_vm_flag(late, "sf"));
  CHECK_EQ(++*early, ++*late);
  return unused;
}

int main(void) {
  early = map_synchronously();
  start_servant();
  late = map_synchronously();
  if (early == MAP_FAILED) {
    CHECK(late == MAP_FAILED && errno == EOPNOTSUPP);
    CHECK(puts("no DAX") >= 0);
  } else {
    run_everywhere(expect_synchronous);
  }
}

// MADV_DONTNEED in one thread zeroes private memory for all, restores a private file page, and spares shared
// memory.
#include <string.h>
#include <sys/mman.h>

#include "../common/check.h"
#include "../common/heap.h"
#include "../common/mappings.h"
#include "../common/threading.h"

static char *anonymous, *shared, *from_file;

static void* discard(void* unused) {
  CHECK_OK(madvise(anonymous + kPage, kPage, MADV_DONTNEED));
  CHECK_OK(madvise(anonymous + 2 * kPage, kPage, MADV_FREE));
  anonymous[2 * kPage] = 2;
  CHECK_OK(madvise(shared, kPage, MADV_DONTNEED));
  CHECK_OK(madvise(from_file, kPage, MADV_DONTNEED));
  return unused;
}

int main(void) {
  start_thread(sleep_forever, NULL);
  anonymous = memset(map_private(3 * kPage), 1, 3 * kPage);
  shared = memset(map_shared(kPage), 1, kPage);
  from_file = map_or_fail(NULL, kPage, PROT_READ | PROT_WRITE, MAP_PRIVATE, create_file(kPage, 'a'));
  from_file[0] = 'b';
  run_in_thread(discard, NULL);
  CHECK(all_bytes_are(anonymous, kPage, 1) && all_bytes_are(anonymous + kPage, kPage, 0));
  CHECK_EQ(anonymous[2 * kPage], 2);
  CHECK(all_bytes_are(shared, kPage, 1));
  CHECK_EQ(from_file[0], 'a');
}

// A large reservation is committed and replaced piece by piece from another thread, as a collector would.
#include <errno.h>
#include <string.h>
#include <sys/mman.h>

#include "../common/check.h"
#include "../common/mappings.h"
#include "../common/threading.h"

static const size_t kReservation = 16UL << 30;
static char* area;

static void* rearrange(void* unused) {
  CHECK_OK(mprotect(area + kReservation / 2, kPage, PROT_READ | PROT_WRITE));
  area[kReservation / 2] = 'm';
  map_or_fail(area, kPage, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1);
  map_or_fail(area + kPage, kPage, PROT_READ, MAP_PRIVATE | MAP_FIXED, create_file(kPage, 'f'));
  CHECK_FAILS(mmap(area, kPage, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED_NOREPLACE, -1, 0), EEXIST);
  return unused;
}

int main(void) {
  start_thread(sleep_forever, NULL);
  area = map_or_fail(NULL, kReservation, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1);
  CHECK_OK(mprotect(area, 3 * kPage, PROT_READ | PROT_WRITE));
  memset(area, 'x', 3 * kPage);
  run_in_thread(rearrange, NULL);
  CHECK(area[0] == 0 && area[kPage] == 'f' && area[2 * kPage] == 'x' && area[kReservation / 2] == 'm');
  CHECK(!can_read(area + 3 * kPage));
  CHECK_OK(munmap(area, kReservation));
}

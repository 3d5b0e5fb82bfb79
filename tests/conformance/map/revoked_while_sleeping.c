// mprotect and munmap do not wait for a sleeping thread, and it has lost its access when it wakes.
#include <errno.h>
#include <pthread.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "../common/check.h"
#include "../common/mappings.h"
#include "../common/threading.h"

static char* pages;
static int channel[2];
static atomic_int sleeper;

static void* sleep_then_probe(void* unused) {
  memset(pages, 1, 3 * kPage);
  sleeper = gettid();
  char byte;
  CHECK_EQ(read(channel[0], &byte, 1), 1);
  CHECK_FAILS(write(channel[1], pages + kPage, 1), EFAULT);
  CHECK(can_read(pages) && !can_write(pages));
  CHECK(!can_read(pages + kPage));
  CHECK(can_write(pages + 2 * kPage));
  return unused;
}

int main(void) {
  pages = map_private(3 * kPage);
  CHECK_OK(pipe(channel));
  pthread_t thread = start_thread(sleep_then_probe, NULL);
  await_sleep(&sleeper);
  CHECK_OK(mprotect(pages, kPage, PROT_READ));
  CHECK_OK(munmap(pages + kPage, kPage));
  CHECK_EQ(write(channel[1], "x", 1), 1);
  join_thread(thread);
}

// A wait on a ring ends for its results, its timeout or a signal that its mask lets in, and for nothing else.
#include <signal.h>

#include "../common/check.h"
#include "../common/mappings.h"
#include "../common/ring.h"
#include "../common/signals.h"
#include "../common/threading.h"

static struct ring ring;
static int ends[2];
static atomic_int waiter, handled, has_read, has_timed_out;

static void note_signal(int signal) { handled = signal; }

static void* wait_in_three_ways(void* unused) {
  char byte = 0;
  waiter = gettid();
  CHECK_EQ(run_request(&ring, IORING_OP_READ, ends[0], &byte, 1), 1);
  CHECK_EQ(byte, 'a');
  has_read = 1;

  const int flags = IORING_ENTER_GETEVENTS | IORING_ENTER_EXT_ARG;
  struct io_uring_getevents_arg limit = {.ts = (long)&(struct timespec){0, 50000000}};
  CHECK_FAILS(syscall(SYS_io_uring_enter, ring.fd, 0, 1, flags, &limit, sizeof limit), ETIME);
  has_timed_out = 1;

  block_signal(SIGUSR1);
  CHECK_OK(raise(SIGUSR1));
  const long none = 0;
  CHECK_FAILS(syscall(SYS_io_uring_enter, ring.fd, 0, 1, IORING_ENTER_GETEVENTS, &none, sizeof none), EINTR);
  CHECK(handled == SIGUSR1 && is_blocked(SIGUSR1));
  return unused;
}

// Sealing a file reaches the threads that sleep.
static void change_mappings(void) {
  CHECK_OK(munmap(map_private(kPage), kPage));
  const int file = memfd_create("sealed", MFD_ALLOW_SEALING);
  CHECK(fcntl(file, F_ADD_SEALS, F_SEAL_GROW) == 0 && close(file) == 0);
}

int main(void) {
  CHECK_OK(pipe(ends));
  set_handler(SIGUSR1, note_signal, SA_RESTART);
  if (!set_up_ring(&ring, 0)) return 0;
  const pthread_t thread = start_thread(wait_in_three_ways, NULL);
  await_sleep(&waiter);
  for (int i = 0; i < 10; i++) change_mappings();
  CHECK_EQ(write(ends[1], "a", 1), 1);
  await_value(&has_read, 1);
  while (!has_timed_out) change_mappings();
  join_thread(thread);
}

// A context of Linux AIO serves every thread, whether it was made before the first thread or by one that has
// gone.
#include <linux/aio_abi.h>
#include <sys/eventfd.h>
#include <sys/syscall.h>

#include "../common/check.h"
#include "../common/heap.h"
#include "../common/mappings.h"
#include "../common/servant.h"
#include "../common/signals.h"

static aio_context_t early, late;
static int file, counter;
static atomic_int waiter;

static long submit(aio_context_t context, struct iocb* request) {
  return syscall(SYS_io_submit, context, 1, &request);
}

static struct io_event take_event(aio_context_t context) {
  struct io_event event;
  CHECK_EQ(syscall(SYS_io_getevents, context, 1, 1, &event, NULL), 1);
  return event;
}

static void write_and_read(aio_context_t context) {
  static char next = 'b';
  char* buffer = memset(allocate(kPage), ++next, kPage);
  struct iocb request = {.aio_data = 7,
                         .aio_lio_opcode = IOCB_CMD_PWRITE,
                         .aio_fildes = file,
                         .aio_buf = (long)buffer,
                         .aio_nbytes = kPage,
                         .aio_offset = 1,
                         .aio_flags = IOCB_FLAG_RESFD,
                         .aio_resfd = counter};
  CHECK_EQ(submit(context, &request), 1);
  const struct io_event event = take_event(context);
  CHECK(event.data == 7 && event.obj == (unsigned long)&request && event.res == (long)kPage);
  eventfd_t count;
  CHECK(eventfd_read(counter, &count) == 0 && count == 1);
  request.aio_resfd = file;
  CHECK_FAILS(submit(context, &request), EINVAL);

  request =
      (struct iocb){.aio_fildes = file, .aio_buf = (long)(buffer = allocate(1 << 20)), .aio_nbytes = 1 << 20};
  CHECK(submit(context, &request) == 1 && take_event(context).res == (long)kPage + 1);
  CHECK(buffer[0] == 'a' && all_bytes_are(buffer + 1, kPage, next));
  request.aio_fildes = -1;
  CHECK_FAILS(submit(context, &request), EBADF);
  CHECK_EQ(syscall(SYS_io_getevents, context, 1, 1, &event, &(struct timespec){0, 1000}), 0);
}

static void* use_both(void* unused) {
  write_and_read(early);
  write_and_read(late);
  return unused;
}

static void* set_up_and_take_over(void* unused) {
  // libaio reads the ring, and no other mapping may take its place.
  CHECK(can_read((char*)early));
  CHECK_FAILS(
      (long)mmap((void*)early, kPage, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED_NOREPLACE, -1, 0),
      EEXIST);
  CHECK_OK(syscall(SYS_io_setup, 4, &late));
  CHECK_EQ(take_event(early).data, 1);
  return unused;
}

static void ignore_signal(int signal) { (void)signal; }

static void* await_event_and_signal(void* unused) {
  waiter = gettid();
  CHECK_EQ(take_event(late).data, 2);
  block_signal(SIGUSR1);
  CHECK_OK(raise(SIGUSR1));
  const long none = 0, mask[] = {(long)&none, sizeof none};
  CHECK_FAILS(syscall(SYS_io_pgetevents, late, 1, 1, &(struct io_event){0}, NULL, mask), EINTR);
  return unused;
}

int main(void) {
  file = create_file(1, 'a');
  counter = eventfd(0, 0);
  set_handler(SIGUSR1, ignore_signal, 0);
  if (syscall(SYS_io_setup, 4, &early) != 0 && errno == ENOSYS) return 0;
  CHECK_EQ(submit(early, &(struct iocb){.aio_data = 1, .aio_lio_opcode = IOCB_CMD_FSYNC, .aio_fildes = file}),
           1);
  start_servant();
  run_in_thread(set_up_and_take_over, NULL);
  run_everywhere(use_both);

  const pthread_t thread = start_thread(await_event_and_signal, NULL);
  await_sleep(&waiter);
  CHECK_EQ(submit(late, &(struct iocb){.aio_data = 2, .aio_fildes = file}), 1);
  join_thread(thread);
  CHECK_OK(syscall(SYS_io_destroy, early) | syscall(SYS_io_destroy, late));
  CHECK_FAILS(syscall(SYS_io_destroy, early), EINVAL);
  CHECK_FAILS(submit(late, &(struct iocb){.aio_fildes = file}), EINVAL);
}

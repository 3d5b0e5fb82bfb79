// POSIX asynchronous I/O, which glibc does in threads of its own, moves data and notifies.
#include <aio.h>
#include <errno.h>
#include <semaphore.h>
#include <signal.h>
#include <string.h>

#include "../common/check.h"
#include "../common/heap.h"
#include "../common/mappings.h"

static char buffer[10000];
static sem_t written;

static void notify(union sigval semaphore) { CHECK_OK(sem_post(semaphore.sival_ptr)); }

int main(void) {
  CHECK_OK(sem_init(&written, 0, 0));
  memset(buffer, 'w', sizeof buffer);
  struct aiocb request = {.aio_fildes = create_file(1, 'a'), .aio_buf = buffer, .aio_nbytes = sizeof buffer};
  request.aio_sigevent = (struct sigevent){
      .sigev_notify = SIGEV_THREAD, .sigev_notify_function = notify, .sigev_value.sival_ptr = &written};
  CHECK_OK(aio_write(&request));
  CHECK_OK(sem_wait(&written));
  CHECK_EQ(aio_return(&request), sizeof buffer);

  memset(buffer, 0, sizeof buffer);
  request.aio_sigevent.sigev_notify = SIGEV_NONE;
  CHECK_OK(aio_read(&request));
  const struct aiocb* requests[] = {&request};
  while (aio_error(&request) == EINPROGRESS) CHECK_OK(aio_suspend(requests, 1, NULL));
  CHECK_EQ(aio_return(&request), sizeof buffer);
  CHECK(all_bytes_are(buffer, sizeof buffer, 'w'));
}

// An exec that fails, even late, leaves every thread running.
#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

#include "../common/bystander.h"
#include "../common/check.h"
#include "../common/threading.h"

static void* worker(void* unused) {
  CHECK_FAILS(execl("/no/such/program", "program", NULL), ENOENT);
  CHECK_FAILS(execl("/", "directory", NULL), EACCES);
  CHECK_FAILS(execl("./garbage", "garbage", NULL), ENOEXEC);
  return unused;
}

int main(void) {
  int fd = open("garbage", O_WRONLY | O_CREAT | O_TRUNC, 0755);
  CHECK_EQ(write(fd, "\1\2\3\4", 4), 4);
  CHECK_OK(close(fd));
  start_bystander();
  run_in_thread(worker, NULL);
  worker(NULL);
  stop_bystander();
  CHECK_OK(unlink("garbage"));
}

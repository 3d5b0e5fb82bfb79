// A program dup2s a file over every descriptor. Each then is that file, and nothing else writes to it.
#include <sys/resource.h>
#include <unistd.h>

#include "../common/bystander.h"
#include "../common/check.h"
#include "../common/exercise.h"
#include "../common/mappings.h"

int main(void) {
  // Under the usual soft limit of 1,024, none would be left for anything else.
  struct rlimit files;
  CHECK_OK(getrlimit(RLIMIT_NOFILE, &files));
  files.rlim_cur = files.rlim_max;
  CHECK_OK(setrlimit(RLIMIT_NOFILE, &files));
  start_bystander();
  int file = create_file(1, 'x');
  // Where the limit is huge, the top of the range and the bottom are the likely places for hidden
  // descriptors.
  int limit = (int)sysconf(_SC_OPEN_MAX);
  int top = limit < 65536 ? limit : 65536;
  for (int fd = 3; fd < top; fd++) {
    if (fd < 2048 || fd >= top - 256) CHECK_EQ(dup2(file, fd), fd);
  }
  // Leave a few free, as any program that goes on working must.
  for (int fd = 100; fd < 164; fd++) CHECK_OK(close(fd));
  exercise_everything();
  stop_bystander();

  char content[2];
  CHECK(pread(top - 1, content, sizeof content, 0) == 1 && content[0] == 'x');
}

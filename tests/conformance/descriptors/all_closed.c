// A program closes every descriptor that it did not open, and threads, mappings and fork go on working.
#include <fcntl.h>
#include <unistd.h>

#include "../common/bystander.h"
#include "../common/check.h"
#include "../common/exercise.h"

int main(void) {
  start_bystander();
  for (int fd = 3; fd < 4096; fd++) close(fd);
  exercise_everything();
  closefrom(3);
  exercise_everything();
  CHECK_EQ(open("/dev/null", O_RDONLY), 3);
  stop_bystander();
}

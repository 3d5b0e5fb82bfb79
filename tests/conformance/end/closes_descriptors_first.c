// By the time that a parent learns of a program's death by a signal, no thread holds its descriptors.
#include <fcntl.h>
#include <signal.h>
#include <unistd.h>

#include "../common/check.h"
#include "../common/children.h"
#include "../common/threading.h"

int main(void) {
  for (int attempt = 0; attempt < 10; attempt++) {
    int ends[2];
    CHECK_OK(pipe2(ends, O_NONBLOCK));
    pid_t child = fork_or_fail();
    if (child == 0) {
      for (int i = 0; i < 4; i++) start_thread(sleep_forever, NULL);
      raise(SIGTERM);
    }
    CHECK_OK(close(ends[1]));
    CHECK_EQ(status_of(child), SIGTERM);
    char byte;
    CHECK_EQ(read(ends[0], &byte, 1), 0);
  }
}

// The working directory, umask, environment and descriptor table are shared by all threads.
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "../common/check.h"
#include "../common/threading.h"

static int opened;

static void* change_everything(void* unused) {
  CHECK_OK(chdir("/dev"));
  umask(0123);
  CHECK_OK(setenv("SET_BY_WORKER", "yes", 1));
  opened = open("zero", O_RDONLY);
  CHECK_OK(close(STDIN_FILENO));
  return unused;
}

int main(void) {
  run_in_thread(change_everything, NULL);
  char directory[16];
  CHECK(getcwd(directory, sizeof directory) != NULL);
  CHECK_OK(strcmp(directory, "/dev"));
  CHECK_EQ(umask(022), 0123);
  const char* value = getenv("SET_BY_WORKER");
  CHECK(value != NULL && strcmp(value, "yes") == 0);
  char byte = 1;
  CHECK(read(opened, &byte, 1) == 1 && byte == 0);
  CHECK_EQ(dup(opened), STDIN_FILENO);
}

// Does what its arguments say, one after another.
#include <sys/inotify.h>

#include "job.h"

static char directory[4096];

static void copy_some(int from) {
  char bytes[4];
  const long count = read(from, bytes, sizeof bytes);
  CHECK(count >= 0 && write(STDOUT_FILENO, bytes, count) == count);
}

static void act(const char* step, char** rest) {
  static int input = -1, watcher = -1;
  if (strcmp(step, "stop") == 0) return stop_and_resume();
  if (strcmp(step, "die") == 0) return die_once();
  if (strcmp(step, "sleep") == 0) return (void)sleep_forever(NULL);
  if (strcmp(step, "fail") == 0) exit(3);
  if (strcmp(step, "exec") == 0) CHECK_NEVER_RETURNS(execv(rest[0], rest));
  if (strcmp(step, "child") == 0)
    return CHECK_OK(system("env | grep NVTHREADS_RESUME || echo child"));  // NOLINT(cert-env33-c)
  if (strcmp(step, "watch") == 0) return CHECK((watcher = inotify_init()) >= 0);
  if (strcmp(step, "unwatch") == 0) return CHECK_OK(close(watcher));
  if (strcmp(step, "open") == 0) return CHECK((input = open("input", O_RDONLY)) >= 0);
  if (strcmp(step, "update") == 0) return CHECK((input = open("input", O_RDWR)) >= 0);
  if (strcmp(step, "read") == 0) return copy_some(input);
  if (strcmp(step, "close") == 0) return CHECK_OK(close(input));
  if (strcmp(step, "stdin") == 0) return copy_some(STDIN_FILENO);
  if (strcmp(step, "remember") == 0) return CHECK(getcwd(directory, sizeof directory - 16) != NULL);
  if (strcmp(step, "create") == 0)
    return put_file(strncat(directory, "/created", 9), O_CREAT | O_EXCL, "made");
  dprintf(strcmp(step, "complaint") == 0 ? STDERR_FILENO : STDOUT_FILENO, "%s\n", step);
}

int main(int argc, char** argv) {
  for (int i = 1; i < argc; i++) act(argv[i], &argv[i + 1]);
}

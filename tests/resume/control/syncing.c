// Calls nvsync() as a job, in the way that its argument names.
#include <nvthreads.h>
#include <sys/inotify.h>
#include <sys/wait.h>

#include "../job.h"

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

// Only a run that comes back inside the call sees the pid change there.
static void come_back(void) {
  write_text(STDOUT_FILENO, "before\n");
  const long pid = real_pid();
  CHECK_OK(pthread_mutex_lock(&lock));
  nvbegin();
  CHECK_OK(nvsync());
  nvend();
  CHECK_OK(pthread_mutex_unlock(&lock));
  write_text(STDOUT_FILENO, real_pid() == pid ? "same\n" : "resumed\n");
  die_once();
}

// What a thread has counted before its call is never lost. Standard error is not taken back.
static void* count_and_sync(void* name) {
  for (int count = 1; count <= 12; count++) {
    CHECK_OK(nvsync());
    CHECK(dprintf(STDERR_FILENO, "%s %d\n", (char*)name, count) > 0);
    if (count == 6) die_once();
  }
  return NULL;
}

static void sync_in_a_crowd(void) {
  char* names[] = {"a", "b", "c"};
  pthread_t threads[3];
  for (int i = 0; i < 3; i++) CHECK_OK(pthread_create(&threads[i], NULL, count_and_sync, names[i]));
  for (int i = 0; i < 3; i++) CHECK_OK(pthread_join(threads[i], NULL));
}

static void meet_obstacles(void) {
  const int watcher = inotify_init();
  CHECK(nvsync() == -1 && errno == EBUSY);
  CHECK_OK(close(watcher));
  const pid_t child = fork();
  CHECK(child >= 0);
  if (child == 0) _exit(nvsync() == -1 && errno == EPERM ? 0 : 1);
  int status = 0;
  CHECK(waitpid(child, &status, 0) == child && status == 0);
  CHECK_OK(nvsync());
  CHECK_OK(mkfifo("fifo", 0600));
  CHECK(open("fifo", O_RDWR) >= 0);
  CHECK(nvsync() == -1 && errno == EIO);
}

int main(int argc, char** argv) {
  CHECK_EQ(argc, 2);
  if (strcmp(argv[1], "return") == 0) come_back();
  if (strcmp(argv[1], "crowd") == 0) sync_in_a_crowd();
  if (strcmp(argv[1], "obstacles") == 0) meet_obstacles();
}

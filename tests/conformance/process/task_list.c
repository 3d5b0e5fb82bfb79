// /proc lists the program's threads and only those, and counts them alike in every place, from every thread.
#include <dirent.h>
#include <fcntl.h>
#include <limits.h>
#include <linux/openat2.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include "../common/check.h"
#include "../common/threading.h"

enum { kWorkers = 5 };
static atomic_int ids[kWorkers + 1];
static pthread_barrier_t barrier;
static int early_status;

static long number_after(int file, const char* label) {
  char text[4096] = "";
  CHECK(pread(file, text, sizeof text - 1, 0) > 0);
  const char* line = strstr(text, label);
  CHECK(line != NULL);
  return strtol(line + strlen(label), NULL, 10);
}

static long in_status(int directory, const char* path, const char* label) {
  int file = openat(directory, path, O_RDONLY);
  CHECK(file >= 0);
  long number = number_after(file, label);
  CHECK_OK(close(file));
  return number;
}

static long threads_in_stat(void) {
  char text[1024];
  FILE* file = fopen("/proc/self/stat", "r");
  CHECK(file != NULL && fgets(text, sizeof text, file) != NULL);
  CHECK_OK(fclose(file));
  CHECK_EQ(strtol(text, NULL, 10), getpid());
  char* field = strrchr(text, ')');
  for (int i = 2; i < 20; i++) field = strchr(field + 1, ' ');
  return strtol(field, NULL, 10);
}

static void check_task(DIR* list, const char* name, int count) {
  const long id = strtol(name, NULL, 10);
  int matches = 0;
  for (int i = 0; i < count; i++) matches += ids[i] == id;
  CHECK_EQ(matches, 1);
  char path[PATH_MAX];
  snprintf(path, sizeof path, "%s/status", name);
  CHECK_EQ(in_status(dirfd(list), path, "\nPid:"), id);
  snprintf(path, sizeof path, "/proc/%d/task/%s/status", getpid(), name);
  CHECK_EQ(in_status(AT_FDCWD, path, "\nTgid:"), getpid());
  CHECK_EQ(in_status(AT_FDCWD, path, "\nNStgid:"), getpid());
  snprintf(path, sizeof path, "/proc/self/task/%s", name);
  struct stat status;
  CHECK(stat(path, &status) == 0 && S_ISDIR(status.st_mode));
}

static void check_list(int count) {
  DIR* list = opendir("/proc/self/task");
  CHECK(list != NULL);
  for (int round = 0; round < 2; round++) {
    int found = 0;
    for (struct dirent* entry; (entry = readdir(list)) != NULL;) {
      if (entry->d_name[0] == '.') continue;
      check_task(list, entry->d_name, count);
      found++;
    }
    CHECK_EQ(found, count);
    rewinddir(list);
  }
  struct stat status;
  CHECK(fstat(dirfd(list), &status) == 0 && status.st_nlink == 2U + count);
  CHECK_OK(closedir(list));
  int proc = open("/proc", O_RDONLY);
  CHECK(fstatat(proc, "self/task/", &status, 0) == 0 && status.st_nlink == 2U + count);
  const struct open_how beneath = {.flags = O_RDONLY, .resolve = RESOLVE_BENEATH};
  const int confined = (int)syscall(SYS_openat2, proc, "self/status", &beneath, sizeof beneath);
  CHECK(confined >= 0 || errno == ENOSYS || errno == EPERM);
  if (confined >= 0) CHECK(number_after(confined, "\nPid:") == getpid() && close(confined) == 0);
  CHECK_OK(close(proc));
  CHECK_EQ(in_status(AT_FDCWD, "/proc/self/status", "\nThreads:"), count);
  CHECK_EQ(in_status(AT_FDCWD, "/proc/self/status", "\nPid:"), getpid());
  CHECK_EQ(number_after(early_status, "\nThreads:"), count);
  CHECK_EQ(threads_in_stat(), count);
}

static void check_links(void) {
  char wanted[64];
  char target[PATH_MAX];
  snprintf(wanted, sizeof wanted, "/proc/%d", getpid());
  CHECK(realpath("/proc/self", target) != NULL && strcmp(target, wanted) == 0);
  snprintf(wanted, sizeof wanted, "/proc/%d/task/%d", getpid(), gettid());
  CHECK(realpath("/proc/thread-self", target) != NULL && strcmp(target, wanted) == 0);
}

static void* work(void* index) {
  ids[(long)index] = gettid();
  pthread_barrier_wait(&barrier);
  check_list(kWorkers + 1);
  check_links();
  pthread_barrier_wait(&barrier);
  return NULL;
}

int main(void) {
  early_status = open("/proc/self/status", O_RDONLY);
  CHECK_OK(pthread_barrier_init(&barrier, NULL, kWorkers + 1));
  pthread_t threads[kWorkers];
  for (long i = 0; i < kWorkers; i++) threads[i] = start_thread(work, (void*)(i + 1));
  work(0);
  for (int i = 0; i < kWorkers; i++) join_thread(threads[i]);
  // The kernel may still list a thread that has just been joined.
  while (threads_in_stat() != 1) sched_yield();
  check_list(1);
  char gone[64];
  snprintf(gone, sizeof gone, "/proc/self/task/%d", ids[1]);
  CHECK_FAILS(access(gone, F_OK), ENOENT);
}

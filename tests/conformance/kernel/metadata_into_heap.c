// stat, getdents, readlink and their like write into fresh malloc'ed memory.
#include <dirent.h>
#include <fcntl.h>
#include <limits.h>
#include <sched.h>
#include <string.h>
#include <sys/random.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/utsname.h>
#include <time.h>

#include "../common/check.h"
#include "../common/threading.h"
#include "../common/untouched.h"

static void* worker(void* unused) {
  struct stat* status = untouched(sizeof *status);
  CHECK(stat("/", status) == 0 && S_ISDIR(status->st_mode));
  struct statx* extended = untouched(sizeof *extended);
  CHECK(statx(AT_FDCWD, "/", 0, STATX_TYPE, extended) == 0 && S_ISDIR(extended->stx_mode));
  struct dirent64* entry = untouched(8192);
  CHECK(getdents64(open("/", O_RDONLY | O_DIRECTORY), entry, 8192) > 0 && entry->d_reclen > 0);
  char* path = untouched(PATH_MAX);
  CHECK(readlink("/proc/self/exe", path, PATH_MAX) > 0 && path[0] == '/');
  path = untouched(PATH_MAX);
  CHECK(getcwd(path, PATH_MAX) == path && path[0] == '/');
  struct utsname* names = untouched(sizeof *names);
  CHECK(uname(names) == 0 && strcmp(names->sysname, "Linux") == 0);
  CHECK_EQ(getrandom(untouched(64), 64, 0), 64);
  struct timespec* time = untouched(sizeof *time);
  CHECK(clock_gettime(CLOCK_THREAD_CPUTIME_ID, time) == 0 && time->tv_sec + time->tv_nsec > 0);
  struct rlimit* limit = untouched(sizeof *limit);
  CHECK(getrlimit(RLIMIT_NOFILE, limit) == 0 && limit->rlim_cur > 0);
  cpu_set_t* cpus = untouched(sizeof *cpus);
  CHECK(sched_getaffinity(0, sizeof *cpus, cpus) == 0 && CPU_COUNT(cpus) > 0);
  return unused;
}

int main(void) {
  run_in_thread(worker, NULL);
  worker(NULL);
}

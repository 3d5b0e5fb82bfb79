// After the last join the kernel allows what it allows only to a process with one thread, and threads work
// again.
#include <sched.h>
#include <sys/stat.h>

#include "../common/check.h"
#include "../common/exercise.h"
#include "../common/threading.h"

// It changes nothing, and needs no privilege. A container may deny every unshare.
static int try_as_only_thread(void) { return unshare(CLONE_THREAD) == 0 ? 0 : errno; }

static void* try_in_worker(void* unused) {
  CHECK(try_as_only_thread() != 0);
  return unused;
}

static ino_t user_namespace(void) {
  struct stat status;
  CHECK_OK(stat("/proc/thread-self/ns/user", &status));
  return status.st_ino;
}

static void* get_user_namespace(void* result) {
  *(ino_t*)result = user_namespace();
  return NULL;
}

int main(void) {
  const int at_first = try_as_only_thread();
  for (int round = 0; round < 3; round++) {
    run_in_thread(try_in_worker, NULL);
    // The kernel may still count a thread that has just been joined.
    while (try_as_only_thread() != at_first) sched_yield();
    exercise_everything();
  }
  int result = 0;
  do {
    result = unshare(CLONE_NEWUSER);
  } while (result != 0 && errno == EINVAL && try_as_only_thread() == EINVAL);
  ino_t workers = 0;
  run_in_thread(get_user_namespace, &workers);
  CHECK_EQ(workers, user_namespace());
  exercise_everything();
}

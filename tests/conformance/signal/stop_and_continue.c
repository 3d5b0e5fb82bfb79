// SIGSTOP stops every thread and SIGCONT continues every thread, whichever thread's id each is sent to.
#include <sys/mman.h>

#include "../common/check.h"
#include "../common/children.h"
#include "../common/mappings.h"
#include "../common/threading.h"

enum { kThreads = 3 };

static struct {
  atomic_int ids[kThreads];
  atomic_int rounds[kThreads];
  atomic_int must_end;
} * shared;

static void* run(void* index) {
  shared->ids[(long)index] = gettid();
  for (; !shared->must_end; shared->rounds[(long)index]++) usleep(1000);
  return NULL;
}

static void await_progress(void) {
  for (int i = 0; i < kThreads; i++) {
    for (int seen = shared->rounds[i]; shared->rounds[i] < seen + 2;) usleep(1000);
  }
}

static void stop_and_continue(pid_t child, pid_t stopped, pid_t continued) {
  CHECK((stopped > 0 || stopped == -child) && continued > 0);
  CHECK_OK(kill(stopped, SIGSTOP));
  int status;
  CHECK(waitpid(child, &status, WUNTRACED) == child && WIFSTOPPED(status));
  for (int i = 0; i < kThreads; i++) {
    while (state_of(shared->ids[i]) != 'T') usleep(1000);
  }
  CHECK_OK(kill(continued, SIGCONT));
  await_progress();
  CHECK_OK(kill(stopped, SIGSTOP));
  CHECK_OK(kill(continued, SIGCONT));
  await_progress();
}

int main(void) {
  shared = (void*)map_shared(kPage);
  const pid_t child = fork_or_fail();
  if (child == 0) {
    CHECK_OK(setpgid(0, 0));
    pthread_t threads[kThreads];
    for (long i = 1; i < kThreads; i++) threads[i] = start_thread(run, (void*)i);
    run(0);
    for (int i = 1; i < kThreads; i++) join_thread(threads[i]);
    _exit(0);
  }
  await_progress();
  // The whole group is stopped, and the pid alone is continued.
  stop_and_continue(child, -child, child);
  for (int stopped = 0; stopped < 2; stopped++) {
    for (int continued = 0; continued < kThreads; continued++)
      stop_and_continue(child, shared->ids[stopped], shared->ids[continued]);
  }
  shared->must_end = 1;
  CHECK_OK(exit_code_of(child));
}

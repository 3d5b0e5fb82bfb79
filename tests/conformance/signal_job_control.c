// SIGTSTP to a job stops all its threads and its parent sees that. SIGCONT resumes them all.
#include <sched.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/wait.h>
#include <unistd.h>

#include "common/check.h"
#include "common/children.h"
#include "common/mappings.h"
#include "common/threading.h"

struct job {
  atomic_int worker;
  atomic_int must_finish;
};
static struct job* job;

static void* work(void* unused) {
  job->worker = gettid();
  await_value(&job->must_finish, 1);
  return unused;
}

static void stop_and_resume(pid_t child, pid_t target) {
  int status;
  CHECK_OK(kill(target, SIGTSTP));
  CHECK_EQ(waitpid(child, &status, WUNTRACED), child);
  CHECK(WIFSTOPPED(status));
  while (state_of(job->worker) != 'T') sched_yield();
  CHECK_OK(kill(target, SIGCONT));
  CHECK_EQ(waitpid(child, &status, WCONTINUED), child);
  CHECK(WIFCONTINUED(status));
  while (state_of(job->worker) == 'T') sched_yield();
}

int main(void) {
  job = (struct job*)map_shared(sizeof *job);
  pid_t child = fork_or_fail();
  if (child == 0) {
    CHECK_OK(setpgid(0, 0));
    run_in_thread(work, NULL);
    _exit(0);
  }
  while (job->worker == 0) sched_yield();
  CHECK_EQ(getpgid(child), child);
  stop_and_resume(child, -child);
  stop_and_resume(child, child);
  job->must_finish = 1;
  CHECK_OK(exit_code_of(child));
}

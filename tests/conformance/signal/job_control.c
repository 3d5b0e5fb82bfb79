// SIGTSTP to a job stops all its threads and its parent sees that. SIGCONT resumes them all.
#include <sched.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/wait.h>
#include <unistd.h>

#include "../common/check.h"
#include "../common/children.h"
#include "../common/mappings.h"
#include "../common/threading.h"

struct job {
  atomic_int worker;
  atomic_int must_finish;
  atomic_long steps;
};
static struct job* job;

static void* work(void* unused) {
  job->worker = gettid();
  while (!job->must_finish) job->steps++;
  return unused;
}

static void stop_and_resume(pid_t child, pid_t target) {
  int status;
  CHECK_OK(kill(target, SIGTSTP));
  CHECK_EQ(waitpid(child, &status, WUNTRACED), child);
  CHECK(WIFSTOPPED(status));
  const long steps = job->steps;
  while (state_of(job->worker) == 'R') sched_yield();
  CHECK_EQ(job->steps, steps);
  CHECK_OK(kill(target, SIGCONT));
  CHECK_EQ(waitpid(child, &status, WCONTINUED), child);
  CHECK(WIFCONTINUED(status));
}

// The second stop comes at once, before the job has had time to settle.
static void stop_twice(pid_t child, pid_t target) {
  stop_and_resume(child, target);
  stop_and_resume(child, target);
  for (const long steps = job->steps; job->steps == steps;) sched_yield();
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
  for (int round = 0; round < 10; round++) stop_twice(child, round % 2 ? child : -child);
  job->must_finish = 1;
  CHECK_OK(exit_code_of(child));
}

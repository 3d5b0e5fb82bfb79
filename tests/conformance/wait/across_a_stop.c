// A child that exits while its parent's job is stopped is waited for afterwards, and SIGCONT is handled once.
#include <sched.h>
#include <signal.h>
#include <unistd.h>

#include "../common/check.h"
#include "../common/children.h"
#include "../common/mappings.h"
#include "../common/signals.h"
#include "../common/threading.h"

static atomic_int *grandchild, *may_exit;
static atomic_int continued;

static void count(int signal) { continued += signal == SIGCONT; }

static void run_job(void) {
  CHECK_OK(setpgid(0, 0));
  set_handler(SIGCONT, count, SA_RESTART);
  start_thread(sleep_forever, NULL);
  pid_t child = fork_or_fail();
  if (child == 0) {
    *grandchild = getpid();
    await_value(may_exit, 1);
    _exit(4);
  }
  CHECK_EQ(exit_code_of(child), 4);
  await_value(&continued, 1);
  _exit(0);
}

int main(void) {
  grandchild = (atomic_int*)map_shared(kPage);
  may_exit = grandchild + 1;
  atomic_int job = fork_or_fail();
  if (job == 0) run_job();
  while (*grandchild == 0) sched_yield();
  await_sleep(&job);
  CHECK_OK(kill(job, SIGTSTP));
  CHECK_EQ(waitpid(job, NULL, WUNTRACED), job);
  *may_exit = 1;
  while (state_of(*grandchild) != 'Z') sched_yield();
  CHECK_OK(kill(job, SIGCONT));
  CHECK_OK(exit_code_of(job));
}

/* Cases in which a forked child takes its parent's store over, or must not. The case `show` prints what was
 * kept. */
#include <fcntl.h>

#include "takeover.h"

enum { THREADS = 3, ROUNDS = 200 };

static void outlive_parent(void) {
  int word, gone;
  fork_with_pipes(&word, &gone);
  close(word);
  wait_for_end_of(gone);
}

static void show(void) {
  printf("%ld", state->count);
  if (state->node != NULL) printf(", node %ld", *state->node);
  puts(nvcrashed() ? ", after a crash" : "");
}

static void calls_daemon(void) {
  /* The parent's exit must not count as a change, whatever its allocator has left to do. */
  void* blocks[64];
  for (size_t i = 0; i < COUNT(blocks); i++) blocks[i] = nvmalloc(i < 60 ? 8000 : 8 * MIB, NULL);
  for (size_t i = 0; i < COUNT(blocks); i++) nvfree(blocks[i]);
  state->count++;
  CHECK(daemon(0, 1) == 0);
  count((void*)9);
}

static void daemon_is_killed(void) {
  CHECK(daemon(0, 0) == 0);
  count((void*)10);
  CHECK(nvsync() == 0);
  crash();
}

static void daemon_idles(void) {
  CHECK(daemon(0, 1) == 0);
  say("ready\n");
  wait_for_end_of(STDIN_FILENO);
}

static void daemon_calls_exec(void) {
  CHECK(daemon(0, 1) == 0);
  count((void*)10);
  execl(arguments[0], arguments[0], "show", NULL);
  CHECK(false);
}

static void forks_twice(void) {
  if (fork() != 0) exit(0);
  CHECK(setsid() > 0);
  if (fork() != 0) _exit(0);
  for (int descriptor = 3; descriptor < 1024; descriptor++) close(descriptor);
  count((void*)10);
}

static void writes_between_the_forks(void) {
  outlive_parent();
  state->count++;
  outlive_parent();
  count((void*)9);
}

static void writes_with_no_call(void) {
  outlive_parent();
  state->count = 10;
  _exit(0);
}

/* Its threads are in and out of regions before, during and after the takeover. */
static void works_before_its_parent_goes(void) {
  int word, gone;
  count((void*)1);
  fork_with_pipes(&word, &gone);
  CHECK((state->node = nvmalloc(MIB, "node")));
  *state->node = 7;
  pthread_t threads[THREADS];
  count((void*)(ROUNDS - 1));
  for (int i = 0; i < THREADS; i++) threads[i] = start_thread(count, ROUNDS);
  join_thread(threads[0]);
  threads[0] = start_thread(count, ROUNDS);
  close(word);
  wait_for_end_of(gone);
  while (nvsync() != 0) CHECK(errno == EPERM);
  for (int i = 0; i < THREADS; i++) join_thread(threads[i]);
  join_thread(start_thread(count, ROUNDS));
  CHECK(nvsync() == 0);
  crash();
}

/* Nothing but the passing of time can make this durable. */
static void never_locks_or_syncs(void) {
  int word, gone;
  fork_with_pipes(&word, &gone);
  CHECK(setsid() > 0);
  state->count = 10;
  close(word);
  say("ready\n");
  wait_for_end_of(STDIN_FILENO);
  crash();
}

static void is_killed_after_an_unlock(void) {
  outlive_parent();
  count((void*)10);
  crash();
}

static void holds_a_lock_at_the_fork(void) {
  CHECK(nvsync() == 0);
  pthread_mutex_lock(&state->lock);
  if (fork() != 0) {
    pthread_mutex_unlock(&state->lock);
    exit(0);
  }
  CHECK(pthread_mutex_trylock(&state->lock) == EBUSY);
  state->count++;
  pthread_mutex_unlock(&state->lock);
  count((void*)9);
  CHECK(nvsync() == 0);
}

static void daemon_uses_malloc(void) {
  CHECK((state->node = malloc(sizeof *state->node)));
  *state->node = 1;
  outlive_parent();
  CHECK(setsid() > 0);
  *state->node = 7;
}

static void parent_changes_something(void) {
  int gone[2];
  CHECK(pipe(gone) == 0);
  if (fork() != 0) {
    state->count = 1;
    exit(0);
  }
  close(gone[1]);
  wait_for_end_of(gone[0]);
  count((void*)10);
  CHECK_ERRNO(nvsync() == -1, EPERM);
  CHECK_ERRNO(nvmalloc(8, "late") == NULL, EPERM);
}

/* arguments[0] says how the child ends, and any further one that it writes first. */
static void parent_waits(void) {
  const pid_t child = fork();
  if (child != 0) {
    expect_success_of(child);
    return;
  }
  const char* ending = arguments[0];
  CHECK(state->count == 0);
  free(memset(malloc(100), 1, 100));
  if (strcmp(ending, "lock") == 0) CHECK(pthread_mutex_lock(&state->lock) == 0);
  if (arguments[1] != NULL) state->count = 10;
  if (strcmp(ending, "lock") == 0) CHECK(pthread_mutex_unlock(&state->lock) == 0);
  if (strcmp(ending, "exec") == 0) CHECK(execlp("true", "true", NULL) == 0);
  if (strcmp(ending, "_exit") == 0) _exit(0);
  if (strcmp(ending, "quick_exit") == 0) quick_exit(0);
  exit(0);
}

static void reports_childs_status(void) {
  const pid_t child = fork();
  if (child == 0) {
    count((void*)1);
    say("unlocked\n");
    exit(0);
  }
  int status;
  CHECK(child > 0 && waitpid(child, &status, 0) == child && WIFEXITED(status));
  printf("%d\n", WEXITSTATUS(status));
}

/* Any argument says that the child writes. */
static void child_is_terminated(void) {
  const pid_t child = fork();
  if (child == 0) {
    pthread_mutex_lock(&state->lock);
    if (arguments[0] != NULL) state->count++;
    pthread_mutex_unlock(&state->lock);
    raise(SIGTERM);
  }
  int status;
  CHECK(child > 0 && waitpid(child, &status, 0) == child && WIFSIGNALED(status) &&
        WTERMSIG(status) == SIGTERM);
}

static void reader_outlives_parent(void) {
  count((void*)1);
  outlive_parent();
  CHECK(setsid() > 0);
  pthread_mutex_lock(&state->lock);
  CHECK(state->count == 1);
  pthread_mutex_unlock(&state->lock);
  join_thread(start_thread(count, 0));
  say("ready\n");
  wait_for_end_of(STDIN_FILENO);
}

int main(int argc, char** argv) {
  static const struct test_case cases[] = {
      CASE(show),
      CASE(calls_daemon),
      CASE(daemon_is_killed),
      CASE(daemon_idles),
      CASE(daemon_calls_exec),
      CASE(forks_twice),
      CASE(writes_between_the_forks),
      CASE(writes_with_no_call),
      CASE(works_before_its_parent_goes),
      CASE(never_locks_or_syncs),
      CASE(is_killed_after_an_unlock),
      CASE(holds_a_lock_at_the_fork),
      CASE(daemon_uses_malloc),
      CASE(parent_changes_something),
      CASE(parent_waits),
      CASE(child_is_terminated),
      CASE(reports_childs_status),
      CASE(child_takes_no_lock),
      CASE(child_only_tries_to_lock),
      CASE(reader_outlives_parent),
  };
  return run_takeover_case(argc, argv, cases, COUNT(cases));
}

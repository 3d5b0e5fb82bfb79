/* What the programs share in which a forked child takes a store over, or must not. */
#ifndef TESTS_FORK_TAKEOVER_H
#define TESTS_FORK_TAKEOVER_H

#include <nvthreads.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include "../support/check.h"

static struct state {
  pthread_mutex_t lock;
  long count;
  long* node;
} * state;
static char** arguments;

static inline void* count(void* rounds) {
  for (long round = 0; round < (long)rounds; round++) {
    pthread_mutex_lock(&state->lock);
    state->count++;
    pthread_mutex_unlock(&state->lock);
  }
  return NULL;
}

static inline void say(const char* line) { CHECK(write(STDOUT_FILENO, line, strlen(line)) > 0); }

static inline void wait_for_end_of(int descriptor) {
  for (char byte; read(descriptor, &byte, 1) > 0;) continue;
}

/* Returns in the child only. Its parent exits once the child has closed `*word`, and `*gone` then ends. */
static inline void fork_with_pipes(int* word, int* gone) {
  int to_parent[2];
  int to_child[2];
  CHECK(pipe(to_parent) == 0 && pipe(to_child) == 0);
  const pid_t child = fork();
  CHECK(child >= 0);
  close(to_parent[child == 0 ? 0 : 1]);
  close(to_child[child == 0 ? 1 : 0]);
  *word = to_parent[1];
  *gone = to_child[0];
  if (child == 0) return;
  wait_for_end_of(to_parent[0]);
  exit(0);
}

static inline void raise_again(int signal) { raise(signal); }

static inline void end_by(const char* ending) {
  struct sigaction action;
  CHECK(sigaction(SIGTERM, NULL, &action) == 0 && action.sa_handler == SIG_DFL);
  if (strcmp(ending, "exit_group") == 0) syscall(SYS_exit_group, 0);
  if (strcmp(ending, "abort") == 0) abort();
  if (strcmp(ending, "fault") == 0) *(volatile char*)(uintptr_t)getpagesize() = 1;
  if (strcmp(ending, "reset") == 0)
    CHECK(signal(SIGTERM, SIG_IGN) == SIG_DFL && signal(SIGTERM, SIG_DFL) == SIG_IGN);
  action = (struct sigaction){.sa_handler = raise_again, .sa_flags = SA_RESETHAND};
  if (strcmp(ending, "one_shot") == 0) CHECK(sigaction(SIGTERM, &action, NULL) == 0);
  sigset_t terminate, none;
  CHECK(sigemptyset(&none) == 0 && sigemptyset(&terminate) == 0 && sigaddset(&terminate, SIGTERM) == 0);
  if (strcmp(ending, "suspended") == 0) CHECK(sigprocmask(SIG_BLOCK, &terminate, NULL) == 0);
  raise(SIGTERM);
  sigsuspend(&none);
  CHECK(false);
}

static inline void print_end_of(pid_t child) {
  int status;
  CHECK(child > 0 && waitpid(child, &status, 0) == child);
  printf("%d\n", WIFEXITED(status) ? WEXITSTATUS(status) : -WTERMSIG(status));
}

/* arguments[0] says how the child ends, and any further one that it writes first. */
static inline void child_takes_no_lock(void) {
  CHECK(setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0}) == 0);
  const pid_t child = strcmp(arguments[0], "_Fork") == 0 ? _Fork() : fork();
  if (child != 0) return print_end_of(child);
  if (arguments[1] != NULL) state->count++;
  end_by(arguments[0]);
}

/* Any argument says that the child writes. */
static inline void child_only_tries_to_lock(void) {
  const pid_t child = fork();
  if (child != 0) return print_end_of(child);
  CHECK(pthread_mutex_trylock(&state->lock) == 0);
  if (arguments[0] != NULL) state->count++;
  pthread_mutex_unlock(&state->lock);
  say("unlocked\n");
  exit(0);
}

static inline int run_takeover_case(int argc, char** argv, const struct test_case* cases, size_t number) {
  CHECK(argc > 1 && (state = nvmalloc(sizeof *state, "state")));
  arguments = argv + 2;
  return run_case(argv[1], cases, number);
}

#endif

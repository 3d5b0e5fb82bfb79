/* Runs a case of fork/takeover.h in a view. */
#include "../fork/takeover.h"

#include <smv_lib.h>

static void* run_named_case(void* name) {
  (strcmp(name, "locks") == 0 ? child_only_tries_to_lock : child_takes_no_lock)();
  return NULL;
}

/* A child that lacks a persistent domain can never have the store. */
static void forks_in_a_view(void) {
  pthread_t thread;
  CHECK(memdom_create_persistent("secret") > 0);
  CHECK(smvthread_create(NEW_SMV, &thread, run_named_case, *arguments++) > 0);
  join_thread(thread);
}

int main(int argc, char** argv) {
  static const struct test_case cases[] = {CASE(forks_in_a_view)};
  return run_takeover_case(argc, argv, cases, COUNT(cases));
}

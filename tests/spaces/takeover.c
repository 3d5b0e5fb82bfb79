/* A forked child takes its parent's spaces and pools over. */
#include "../fork/takeover.h"

#include <nvpool.h>
#include <petamem.h>

static long* in_pool(const char* name) {
  nvpool* pool = nvpool_open(name);
  if (pool == NULL) pool = nvpool_create(name, 64 * MIB);
  CHECK(pool != NULL && nvpool_attach(pool, NVPOOL_READ_WRITE) == 0);
  return nvpool_pointer(nvpool_root(pool, 4 * MIB));
}

static struct state* in_space(void) { return petamem_malloc("state", petamem_main_init(), sizeof *state); }

static void has_spaces_and_pools(void) {
  ++*in_pool("hidden");
  CHECK(nvpool_detach(nvpool_open("hidden")) == 0);
  long* shown = in_pool("shown");
  ++*shown;
  state = in_space();
  count((void*)1);
  int word, gone;
  fork_with_pipes(&word, &gone);
  shown[MIB / sizeof *shown]++;
  count((void*)9);
  shown[2 * MIB / sizeof *shown]++;
  close(word);
  wait_for_end_of(gone);
  ++*in_pool("hidden");
  ++*in_pool("new");
  CHECK(nvpool_detach(nvpool_open("shown")) == 0);
  ++*in_pool("shown");
}

static void show_spaces_and_pools(void) {
  const long* shown = in_pool("shown");
  printf("%ld %ld %ld %ld %ld %ld\n", in_space()->count, *in_pool("hidden"), *in_pool("new"), shown[0],
         shown[MIB / sizeof *shown], shown[2 * MIB / sizeof *shown]);
}

int main(int argc, char** argv) {
  static const struct test_case cases[] = {CASE(has_spaces_and_pools), CASE(show_spaces_and_pools)};
  return run_takeover_case(argc, argv, cases, COUNT(cases));
}

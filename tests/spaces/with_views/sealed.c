/* A sealed thread has neither space nor pool, and the others keep theirs. */
#include "../../views/views.h"
#include "../mappings.h"

static char *in_space, *in_pool;
static nvpool* pool;

static void* use_both(void* unused) {
  return CHECK(nvpool_attach(pool, NVPOOL_READ_WRITE) == 0), ++*in_space, ++*in_pool, unused;
}

static void* find_neither(void* unused) {
  CHECK(!can_read(in_space) && !can_read(in_pool));
  CHECK_ERRNO(petamem_get_id() == -1, EPERM);
  CHECK_ERRNO(nvpool_attach(pool, NVPOOL_READ_ONLY) == -1, EPERM);
  return unused;
}

int main(void) {
  const bool is_stored = petamem_crashed();
  in_space = petamem_malloc("byte", petamem_main_init(), 1);
  CHECK((pool = is_stored ? nvpool_open("pool") : nvpool_create("pool", MIB)) &&
        nvpool_attach(pool, NVPOOL_READ_WRITE) == 0);
  in_pool = nvpool_pointer(nvpool_root(pool, 1));
  if (is_stored) return *in_space == 3 && *in_pool == 3 ? 0 : CHECK_FAILED;
  const int view = smv_create();
  static struct agent agent;
  start_agent(&agent, view);
  ask(&agent, use_both, NULL);
  CHECK(smv_seal(view) == 0);
  ask(&agent, find_neither, NULL);
  run_in(view, find_neither, NULL);
  for (int round = 0; round < 2; round++) ++*in_space, ++*in_pool, CHECK(nvsync() == 0);
  CHECK(nvpool_detach(pool) == 0 && nvpool_close(pool) == 0);
  crash();
}

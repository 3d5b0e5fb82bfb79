/* NVthreads' spaces, each with one object. The environment chooses the policy. */
#include <petamem.h>

#include "spaces.h"

static int current;
static int* ids;
static uintptr_t objects[MAX_SPACES];

void open_spaces(long count, size_t bytes, enum mapping mapping) {
  (void)mapping;
  current = petamem_main_init();
  ids = nvmalloc(count * sizeof *ids, "ids");
  if (current < 0 || !ids) fail("cannot open the spaces: %m");
  const bool is_new = !nvcrashed();
  for (long i = 0; i < count; i++) {
    if (is_new) ids[i] = petamem_create();
    objects[i] = (uintptr_t)petamem_malloc("data", ids[i], bytes + PAGE_BYTES);
    if (!objects[i]) fail("cannot allocate %zu bytes in a space: %m", bytes);
  }
}

void* enter(long space) {
  if (petamem_switch_ams(current, ids[space]) != 0) fail("cannot switch: %m");
  current = ids[space];
  return (void*)((objects[space] + PAGE_BYTES - 1) / PAGE_BYTES * PAGE_BYTES);
}

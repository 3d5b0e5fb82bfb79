/* As much of nvpool.h as the programs call, for one pool in plain memory that is always within reach and
 * never reuses a block. It gives the reference for their results. */
#include <nvpool.h>

#include "../../common/experiment.h"

/* These follow nvpool_pointer(): an id is the object's offset in units, and lies just before the object. */
enum { UNIT = 16 };
static const uintptr_t ORIGIN = 0x3d8000000000;
static uintptr_t place;
const uintptr_t* const nvpool_places = &place;

struct nvpool {
  char* memory;
  size_t size, used;
};

nvpool* nvpool_open(const char* name) {
  (void)name;
  return NULL;
}

nvpool* nvpool_create(const char* name, size_t size) {
  (void)name;
  static nvpool pool;
  pool = (nvpool){map_volatile(size + UNIT), size + UNIT, 0};
  place = (uintptr_t)pool.memory - ORIGIN;
  return &pool;
}

nvpool_id nvpool_alloc(nvpool* pool, size_t size) {
  const size_t offset = pool->used + UNIT;
  pool->used = offset + (size + UNIT - 1) / UNIT * UNIT;
  if (pool->used > pool->size) fail("the pool is full");
  return ((nvpool_id*)(pool->memory + offset))[-1] = offset / UNIT;
}

nvpool_id nvpool_root(nvpool* pool, size_t size) { return nvpool_alloc(pool, size); }

int nvpool_free(nvpool_id object) { return (void)object, 0; }

int nvpool_attach(nvpool* pool, int mode) { return (void)pool, (void)mode, 0; }

int nvpool_detach(nvpool* pool) { return (void)pool, 0; }

int nvpool_exposure(nvpool* pool, struct nvpool_exposure* exposure) {
  (void)pool;
  *exposure = (struct nvpool_exposure){0};
  return 0;
}

void nvbegin(void) {}

void nvend(void) {}

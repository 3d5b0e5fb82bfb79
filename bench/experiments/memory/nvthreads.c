/* NVthreads' named memory. The environment chooses the policy. Compiled a second time with DECLARE_WRITES. */
#include <nvthreads.h>
#include <pthread.h>
#include <string.h>

#include "memory.h"

#ifndef DECLARE_WRITES
#define DECLARE_WRITES 0
#endif

uintptr_t reference_base;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

static void* allocate_named(size_t size, const char* name) {
  void* object = nvmalloc(size, name);
  if (!object) fail("cannot allocate %zu persistent bytes: %m", size);
  return object;
}

void* open_root(size_t size, size_t growth) {
  (void)growth;
  /* A small object may straddle pages, and the programs count on whole ones, as native memory gives them. */
  const uintptr_t root = (uintptr_t)allocate_named(size + PAGE_BYTES, "root");
  return (void*)((root + PAGE_BYTES - 1) / PAGE_BYTES * PAGE_BYTES);
}

void begin_update(void) { pthread_mutex_lock(&lock); }

void end_update(void) { pthread_mutex_unlock(&lock); }

void put(void* to, const void* from, size_t size) {
  DECLARE_WRITES ? nvwrite(to, from, size) : (void)memcpy(to, from, size);
}

reference new_object(size_t size) { return (reference)allocate_named(size, NULL); }

void free_object(reference object) { nvfree(follow(object)); }

void make_durable(void) {
  if (nvsync() != 0) fail("cannot sync: %m");
}

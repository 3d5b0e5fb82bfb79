/* A libpmemobj pool, with one undo-logged transaction for each update.
 *
 * Each choice is the library's cheaper one: functions rather than the TX_ macros, which call setjmp; a
 * volatile mutex rather than a PMEMmutex; offsets rather than PMEMoids; and a pool that is faulted in
 * beforehand. */
#include <libpmemobj.h>
#include <pthread.h>
#include <string.h>
#include <unistd.h>

#include "memory.h"

static const char POOL_FILE[] = "pmemobj.pool";

uintptr_t reference_base;
static PMEMobjpool* pool;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

static void check(int failed) {
  if (failed) fail("libpmemobj: %s", pmemobj_errormsg());
}

void* open_root(size_t size, size_t growth) {
  int yes = 1;
  check(pmemobj_ctl_set(NULL, "prefault.at_create", &yes));
  unlink(POOL_FILE);
  /* The allocator's smallest class has 128 bytes, four times our smallest object. */
  pool = pmemobj_create(POOL_FILE, "experiment", 2 * PMEMOBJ_MIN_POOL + size + 4 * growth, 0600);
  check(!pool);
  reference_base = (uintptr_t)pool;
  const PMEMoid root = pmemobj_root(pool, size + PAGE_BYTES);
  check(OID_IS_NULL(root));
  return follow((root.off + PAGE_BYTES - 1) / PAGE_BYTES * PAGE_BYTES);
}

void begin_update(void) {
  pthread_mutex_lock(&lock);
  check(pmemobj_tx_begin(pool, NULL, TX_PARAM_NONE));
}

void end_update(void) {
  pmemobj_tx_commit();
  check(pmemobj_tx_end());
  pthread_mutex_unlock(&lock);
}

void put(void* to, const void* from, size_t size) {
  check(pmemobj_tx_add_range_direct(to, size));
  memcpy(to, from, size);
}

reference new_object(size_t size) {
  const PMEMoid object = pmemobj_tx_zalloc(size, 0);
  check(OID_IS_NULL(object));
  return object.off;
}

void free_object(reference object) { check(pmemobj_tx_free(pmemobj_oid(follow(object)))); }

/* A transaction is durable when it commits. */
void make_durable(void) {}

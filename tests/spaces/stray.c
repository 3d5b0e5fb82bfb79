/* heap/stray.h, in a space or a pool. */
#include "../heap/stray.h"

#include <nvpool.h>
#include <petamem.h>

static nvpool* pool;

static void open_place(void) {
  if (is_in("space")) return;
  if ((pool = nvpool_open("stock")) == NULL) pool = nvpool_create("stock", 64 * MIB);
  CHECK(nvpool_attach(pool, NVPOOL_READ_WRITE) == 0);
}

static char* allocate(size_t size, const char* name) {
  if (is_in("space")) return petamem_malloc(name, petamem_get_id(), size);
  return nvpool_pointer(name ? nvpool_root(pool, size) : nvpool_alloc(pool, size));
}

static void release(char* object) {
  if (is_in("space")) CHECK(petamem_free(NULL, object) == 0);
  if (is_in("pool")) CHECK(nvpool_free(nvpool_id_of(object)) == 0);
}

/* store/wiper.h, for the places "space" and "pool". */
#include "../store/wiper.h"

#include <nvpool.h>
#include <petamem.h>

static nvpool* pool;

static void open_place(void) {
  if (is_in("space")) CHECK(petamem_main_init() >= 0);
  if (is_in("pool")) {
    CHECK((pool = nvpool_open("secrets")) || (pool = nvpool_create("secrets", 64 * MIB)));
    CHECK(nvpool_attach(pool, NVPOOL_READ_WRITE) == 0);
  }
}

static char* allocate(size_t size) {
  if (is_in("space")) return petamem_malloc(NULL, petamem_get_id(), size);
  root->id = nvpool_alloc(pool, size);
  return nvpool_pointer(root->id);
}

static char* find_block(void) { return is_in("pool") ? nvpool_pointer(root->id) : root->block; }

static void release(char* block) {
  if (is_in("space")) CHECK(petamem_free(NULL, block) == 0);
  if (is_in("pool")) CHECK(nvpool_free(root->id) == 0);
}

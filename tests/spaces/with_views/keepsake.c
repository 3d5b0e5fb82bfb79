/* Adds to a store of store/keepsake.c's what format 2 has besides, or verifies that: see there.
 *
 *   keepsake write | verify
 */
#include "../mappings.h"

const char* nvthreads_options = "identity=/the/keepsake";

struct ids {
  nvpool_id live, stale;
};

static void write_store(void) {
  CHECK(petamem_main_init() == 0 && petamem_create() == 1 && petamem_grant(1, "/") == 0);
  go_to(1);
  fill_pattern((char*)petamem_malloc("far", 1, 3 * MIB) + 2 * MIB, 100, 4);
  fill_pattern(domain_malloc("inner", domain_create(), 50), 50, 5);
  nvpool* pool = nvpool_create("pool", MIB);
  NVPOOL_SCOPE(attached, pool, NVPOOL_READ_WRITE);
  struct ids* ids = nvpool_pointer(nvpool_root(pool, sizeof *ids));
  CHECK(nvpool_free(ids->stale = nvpool_alloc(pool, 33)) == 0);
  fill_pattern(nvpool_pointer(ids->live = nvpool_alloc(pool, 33)), 33, 6);
  CHECK(nvsync() == 0);
  crash();
}

static void verify_store(void) {
  void* object = NULL;
  CHECK(petamem_recover(NULL) == 2 && petamem_get_id() == 1);
  CHECK(petamem_recover_var("far", 1, 3 * MIB, &object) == 0 && has_pattern((char*)object + 2 * MIB, 100, 4));
  CHECK(petamem_free(NULL, object) == 0 && petamem_recover_var("far", 1, 0, &object) == -1);
  CHECK(petamem_recover_var("inner", 1, 50, &object) == 0 && has_pattern(object, 50, 5) &&
        memdom_query_id(object) != 0);
  nvpool* pool = nvpool_open("pool");
  NVPOOL_SCOPE(attached, pool, NVPOOL_READ_WRITE);
  const struct ids* ids = nvpool_pointer(nvpool_root(pool, sizeof *ids));
  CHECK(nvpool_pointer(ids->stale) == NULL && has_pattern(nvpool_pointer(ids->live), 33, 6) &&
        nvpool_free(ids->live) == 0);
}

int main(int argc, char** argv) {
  static const struct test_case cases[] = {{"write", write_store}, {"verify", verify_store}};
  return run_case(argc > 1 ? argv[1] : NULL, cases, COUNT(cases));
}

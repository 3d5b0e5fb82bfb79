/* store/wiper.h, for the place "domain". */
#include "../store/wiper.h"

#include <smv_lib.h>

static int domain;

static void open_place(void) {
  CHECK(smv_main_init(1) == 0 && (domain = memdom_create_persistent("secrets")) > 0);
}

static char* allocate(size_t size) { return memdom_alloc(domain, size); }
static char* find_block(void) { return root->block; }
static void release(char* block) { memdom_free(block); }

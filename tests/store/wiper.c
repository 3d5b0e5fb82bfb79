/* wiper.h, for the places "named" and "heap". */
#include "wiper.h"

static void open_place(void) { CHECK(is_in("named") || is_in("heap")); }
static char* allocate(size_t size) { return is_in("named") ? nvmalloc(size, "secret") : malloc(size); }
static char* find_block(void) { return root->block; }
static void release(char* block) { (is_in("named") ? nvfree : free)(block); }

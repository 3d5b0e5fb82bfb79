/* stray.h, in named memory. */
#include "stray.h"

static void open_place(void) { CHECK(is_in("heap")); }
static char* allocate(size_t size, const char* name) { return nvmalloc(size, name); }
static void release(char* object) { nvfree(object); }

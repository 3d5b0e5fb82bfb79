/* store/resident.c, which also creates a pool with its list's name. */
#include <nvpool.h>

#define CREATE_MORE(name) CHECK(nvpool_root(nvpool_create(name, MIB), 8) != NVPOOL_NULL)
#include "../store/resident.c" /* NOLINT(bugprone-suspicious-include) */

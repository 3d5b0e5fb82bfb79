/* ../pools.c, with each thread that shares a pool in a view of its own. */
#include "../../views/views.h"

#define START_USER(body, argument) start_in(NEW_SMV, body, argument)
#include "../pools.c" /* NOLINT(bugprone-suspicious-include) */

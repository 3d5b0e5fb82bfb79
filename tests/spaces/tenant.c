/* resident.c, as a program that starts afresh after its own clean exit. */
#include <nvrecovery.h>

#include "resident.c" /* NOLINT(bugprone-suspicious-include) */

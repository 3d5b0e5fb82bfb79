/* resident.c, linked with -no-pie. */
#include "resident.c" /* NOLINT(bugprone-suspicious-include) */

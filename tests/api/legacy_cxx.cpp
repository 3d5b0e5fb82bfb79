// nvrecovery.h is written differently for C++, and must accept the same program.
#include "legacy.c"  // NOLINT(bugprone-suspicious-include)

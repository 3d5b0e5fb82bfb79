// The CPU's features, from the C library. Asking again with cpuid costs tens of microseconds in a virtual
// machine.
#pragma once

#define _Bool bool  // NOLINT: the header is written for C, and Clang's C++ lacks the keyword
#include <sys/platform/x86.h>
#undef _Bool

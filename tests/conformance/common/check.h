// Assertions for the conformance cases. A case is an ordinary program that knows nothing of NVthreads, tests
// one behaviour, exits with 0 and writes nothing to stderr. Its standard output must match a native run's.
//
// A case whose name begins with atomics_ hands malloc'ed data between threads through bare atomics. All the
// others hand it over through locks, waits, create, join or system calls, and so run with private pages too.
#pragma once

#include <errno.h>
#include <stdio.h>
#include <unistd.h>

#define CHECK(condition) ((condition) ? (void)0 : check_failed(__FILE__, __LINE__, #condition))
#define CHECK_EQ(actual, expected) check_equal(__FILE__, __LINE__, #actual, (long)(actual), (long)(expected))
#define CHECK_OK(call) CHECK_EQ(call, 0)
#define CHECK_FAILS(call, error) CHECK((long)(call) == -1 && errno == (error))
#define CHECK_NEVER_RETURNS(call) ((void)!(call), check_failed(__FILE__, __LINE__, #call " returned"))

// No stream and no exit handlers: a check may fail in a signal handler or a forked child.
__attribute__((noreturn)) static inline void check_failed(const char* file, int line, const char* what) {
  dprintf(STDERR_FILENO, "%s:%d: failed: %s (errno %d)\n", file, line, what, errno);
  _exit(1);
}

static inline void check_equal(const char* file, int line, const char* what, long actual, long expected) {
  if (actual == expected) return;
  dprintf(STDERR_FILENO, "%s:%d: %s is %ld, not %ld (errno %d)\n", file, line, what, actual, expected, errno);
  _exit(1);
}

// A case that must end in another way says so just before it does, and the harness holds it to that.
static inline void expect_signal(int signal) { dprintf(STDOUT_FILENO, "expect signal %d\n", signal); }
static inline void expect_exit(int code) { dprintf(STDOUT_FILENO, "expect exit %d\n", code); }

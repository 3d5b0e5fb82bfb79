/* What the programs that use the library share: checks, a crash, reproducible data, and a table of cases. */
#ifndef TESTS_SUPPORT_CHECK_H
#define TESTS_SUPPORT_CHECK_H

#include <errno.h>
#include <pthread.h>
#include <signal.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#define COUNT(array) (sizeof(array) / sizeof *(array))
#define KIB ((size_t)1 << 10)
#define MIB ((size_t)1 << 20)
#define GIB ((size_t)1 << 30)
#define PAGE (4 * KIB)

/* Not 1, which is how the library itself ends a program. */
enum { CHECK_FAILED = 3 };

static inline void check(bool holds, const char* text, const char* file, int line) {
  if (holds) return;
  fprintf(stderr, "%s:%d: failed: %s (errno: %m)\n", file, line, text);
  _exit(CHECK_FAILED);
}

#define CHECK(condition) check(condition, #condition, __FILE__, __LINE__)
#define CHECK_ERRNO(failure, code) (errno = 0, CHECK((failure) && errno == (code)))

/* kill() may count as a release, which commits what the caller wrote outside any region. */
__attribute__((noreturn)) static inline void crash(void) {
  kill(getpid(), SIGKILL);
  for (;;) pause();
}

static inline pthread_t start_thread(void* (*body)(void*), uintptr_t argument) {
  pthread_t thread;
  CHECK(pthread_create(&thread, NULL, body, (void*)argument) == 0);
  return thread;
}

static inline void join_thread(pthread_t thread) { CHECK(pthread_join(thread, NULL) == 0); }

static inline void expect_success_of(pid_t child) {
  int status = -1;
  CHECK(child > 0 && waitpid(child, &status, 0) == child && status == 0);
}

/* A bijection that scatters its input, so that a later run can work out what an earlier one wrote. */
static inline uint64_t scramble(uint64_t x) {
  x = (x ^ (x >> 31) ^ 0x5bd1e9955bd1e995) * 0x9e3779b97f4a7c15;
  x = (x ^ (x >> 29)) * 0xd6e8feb86659fd93;
  return x ^ (x >> 32);
}

/* Never zero, so that a byte which was lost cannot pass for one that was written. */
static inline uint8_t pattern_byte(uint64_t seed, size_t offset) {
  return (uint8_t)(scramble((seed << 32) + offset / 8) >> (offset % 8 * 8)) | 1;
}

static inline void fill_pattern(void* memory, size_t size, uint64_t seed) {
  for (size_t i = 0; i < size; i++) ((uint8_t*)memory)[i] = pattern_byte(seed, i);
}

static inline bool has_pattern(const void* memory, size_t size, uint64_t seed) {
  for (size_t i = 0; i < size; i++)
    if (((const uint8_t*)memory)[i] != pattern_byte(seed, i)) return false;
  return true;
}

static inline bool is_zero(const void* memory, size_t size) {
  for (size_t i = 0; i < size; i++)
    if (((const uint8_t*)memory)[i]) return false;
  return true;
}

static inline bool has_setting(const char* name, const char* value) {
  return getenv(name) != NULL && strcmp(getenv(name), value) == 0;
}

struct test_case {
  const char* name;
  void (*run)(void);
};

#define CASE(function) \
  { #function, function }

static inline int run_case(const char* name, const struct test_case* cases, size_t count) {
  for (size_t i = 0; name && i < count; i++) {
    if (strcmp(name, cases[i].name) != 0) continue;
    cases[i].run();
    return 0;
  }
  fprintf(stderr, "no such case: %s\n", name ? name : "");
  return CHECK_FAILED;
}

#endif

// For the programs that the tests of resuming run. They know nothing of NVthreads, except how to have
// themselves stopped. The test runs one again for as long as it is stopped or killed.
#pragma once

#include <signal.h>
#include <stdbool.h>
#include <stdlib.h>
#include <sys/stat.h>

#include "../conformance/common/check.h"
#include "../conformance/common/threading.h"

// The kernel's own name for the calling thread's process, which a resumed job does not keep.
static inline long real_pid(void) {
  char text[4096] = {0};
  const int file = open("/proc/self/status", O_RDONLY);
  CHECK(read(file, text, sizeof text - 1) > 0);
  CHECK_OK(close(file));
  const char* line = strstr(text, "\nNSpid:");
  CHECK(line != NULL);
  return strtol(line + strlen("\nNSpid:"), NULL, 10);
}

// A signal to the group goes through the kernel, and so counts as one from outside.
static inline void ask_to_stop(void) { CHECK_OK(kill(0, SIGTERM)); }

// Returns in the next run.
static inline void stop_and_resume(void) {
  const long before = real_pid();
  ask_to_stop();
  while (real_pid() == before) usleep(1000);
}

// The test makes this file once it has seen the kill.
static inline void die_once(void) {
  if (access("spared", F_OK) != 0) CHECK_NEVER_RETURNS(kill(getpid(), SIGKILL));
}

static inline void write_text(int descriptor, const char* text) {
  CHECK_EQ(write(descriptor, text, strlen(text)), strlen(text));
}

static inline void expect_text(int descriptor, const char* text) {
  char found[256] = {0};
  CHECK_EQ(read(descriptor, found, sizeof found), strlen(text));
  CHECK_OK(strcmp(found, text));
}

static inline void put_file(const char* path, int flags, const char* text) {
  const int file = open(path, O_WRONLY | flags, 0600);
  CHECK(file >= 0);
  write_text(file, text);
  CHECK_OK(close(file));
}

static inline void expect_file(const char* path, const char* text) {
  const int file = open(path, O_RDONLY);
  if (file < 0) check_failed(__FILE__, __LINE__, path);
  expect_text(file, text);
  CHECK_OK(close(file));
}

static inline long nanoseconds(clockid_t clock) {
  struct timespec time;
  CHECK_OK(clock_gettime(clock, &time));
  return time.tv_sec * 1000000000 + time.tv_nsec;
}

// Making mappings, and probing what they allow.
#pragma once

#include <setjmp.h>
#include <signal.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "check.h"
#include "signals.h"

static const size_t kPage = 4096;

static inline char* map_or_fail(void* address, size_t size, int protection, int flags, int fd) {
  char* mapping = mmap(address, size, protection, flags, fd, 0);
  CHECK(mapping != MAP_FAILED);
  return mapping;
}

static inline char* map_private(size_t size) {
  return map_or_fail(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1);
}

static inline char* map_shared(size_t size) {
  return map_or_fail(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1);
}

// A nameless file that holds `size` copies of `byte`.
static inline int create_file(size_t size, char byte) {
  char name[] = "file-XXXXXX";
  int fd = mkstemp(name);
  CHECK(fd >= 0);
  CHECK_OK(unlink(name));
  char content[size];
  memset(content, byte, size);
  CHECK_EQ(pwrite(fd, content, size, 0), size);
  return fd;
}

static __thread sigjmp_buf probe_return;

static inline void abandon_probe(int signal) { siglongjmp(probe_return, signal); }

// The probes take over SIGSEGV.
static inline bool can_read(const volatile char* address) {
  set_handler(SIGSEGV, abandon_probe, 0);
  if (sigsetjmp(probe_return, 1) != 0) return false;
  (void)*address;
  return true;
}

static inline bool can_write(volatile char* address) {
  set_handler(SIGSEGV, abandon_probe, 0);
  if (sigsetjmp(probe_return, 1) != 0) return false;
  *address = *address;
  return true;
}

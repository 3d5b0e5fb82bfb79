/* What the programs that test views share: running a function in a view, and a secret to look for. */
#ifndef TESTS_VIEWS_VIEWS_H
#define TESTS_VIEWS_VIEWS_H

#include <smv_lib.h>

#include "../support/probing.h"

enum { READ_WRITE = MEMDOM_READ | MEMDOM_WRITE, OWNER = READ_WRITE | MEMDOM_ALLOCATE, EVERYTHING = 15 };

static inline int view_with(int domain, int privileges) {
  const int view = smv_create();
  CHECK(view > 0 && memdom_priv_grant(domain, view, privileges) == privileges);
  return view;
}

static inline pthread_t start_in(int view, void* (*body)(void*), void* argument) {
  pthread_t thread;
  CHECK(smvthread_create(view, &thread, body, argument) > 0);
  return thread;
}

static inline void* run_in(int view, void* (*body)(void*), void* argument) {
  void* result = NULL;
  CHECK(pthread_join(start_in(view, body, argument), &result) == 0);
  return result;
}

static inline void start_agent(struct agent* agent, int view) {
  start_in(view, serve_as_agent, new_agent(agent));
}

/* It is worked out afresh each time, so that it lies nowhere but where a test puts it. */
enum { SECRET_SIZE = 64, SECRET_SEED = 0x5ec2e7 };

static inline void* write_secret(void* place) {
  for (size_t i = 0; i < SECRET_SIZE; i++) ((volatile char*)place)[i] = (char)pattern_byte(SECRET_SEED, i);
  return place;
}

static inline char* new_secret(int domain) {
  char* secret = memdom_alloc(domain, SECRET_SIZE);
  CHECK(secret != NULL);
  return write_secret(secret);
}

static inline bool holds_secret(const char* memory, size_t size) {
  const char first = (char)pattern_byte(SECRET_SEED, 0);
  for (size_t i = 0; i + SECRET_SIZE <= size; i++)
    if (memory[i] == first && has_pattern(memory + i, SECRET_SIZE, SECRET_SEED)) return true;
  return false;
}

/* Any word of it, as a register that was saved would hold. */
static inline bool holds_part_of_secret(const char* memory, size_t size) {
  for (size_t word = 0; word < SECRET_SIZE; word += 8) {
    const uint8_t first = pattern_byte(SECRET_SEED, word);
    const uint8_t* end = (const uint8_t*)memory + size - 7;
    for (const uint8_t* at = (const uint8_t*)memory; (at = memchr(at, first, end - at)) != NULL; at++) {
      size_t same = 1;
      while (same < 8 && at[same] == pattern_byte(SECRET_SEED, word + same)) same++;
      if (same == 8) return true;
    }
  }
  return false;
}

#endif

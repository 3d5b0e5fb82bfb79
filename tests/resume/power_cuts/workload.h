// For the jobs whose power tests/resume/power_cuts cuts. Each takes a seed, and then always does the same.
//
// What a job writes follows from its state, and what it reads back goes into that state. So memory and files
// that come back from different moments end in other output. Each can run again on what it has left.
#pragma once

#include <stdint.h>

#include "../job.h"
#include "progress.h"

// The store logs memory in lines of 64 bytes, so this is kept within one.
static volatile struct {
  _Alignas(16) char label[8];
  uint64_t step;
} progress = {STEP_LABEL, 0};

// The pause lets commits fall between the steps, on one core too.
static inline void reach(uint64_t step) {
  syscall(STEP_CALL, 0, STEP_CALL_TAG, step);
  progress.step = step;
  usleep(100);
}

static inline uint64_t mix(uint64_t* state, uint64_t value) {
  *state = (*state ^ value) * 0x9e3779b97f4a7c15 + 1;
  *state ^= *state >> 29;
  return *state;
}

static inline size_t below(uint64_t* state, size_t limit) { return mix(state, 0) % limit; }

// From 1 to `most` letters, at the descriptor's position if the offset is negative.
static inline void write_letters(uint64_t* state, int file, off_t offset, size_t most) {
  const size_t size = 1 + below(state, most);
  char* letters = malloc(size);
  CHECK(letters != NULL);
  for (size_t i = 0; i < size; i++) letters[i] = (char)('a' + below(state, 26));
  CHECK_EQ(offset < 0 ? write(file, letters, size) : pwrite(file, letters, size, offset), size);
  free(letters);
}

static inline void absorb_part(uint64_t* state, int file, off_t offset, size_t size) {
  uint64_t words[512];
  for (long count = 0; size > 0; offset += count, size -= count) {
    memset(words, 0, sizeof words);
    count = pread(file, words, size < sizeof words ? size : sizeof words, offset);
    if (count <= 0) return;
    mix(state, count);
    for (long i = 0; i * 8 < count; i++) mix(state, words[i]);
  }
}

// Its mode and contents, or that it is missing.
static inline void absorb(uint64_t* state, const char* path) {
  struct stat status;
  mix(state, lstat(path, &status) == 0 ? status.st_mode : 0);
  const int file = open(path, O_RDONLY);
  if (file < 0) return;
  absorb_part(state, file, 0, SIZE_MAX);
  CHECK_OK(close(file));
}

static inline int must_open(const char* path, int flags) {
  const int file = open(path, flags, 0644);
  if (file < 0) check_failed(__FILE__, __LINE__, path);
  return file;
}

static inline void put_letters(uint64_t* state, const char* path, int flags, size_t most) {
  const int file = must_open(path, O_WRONLY | O_CREAT | flags);
  write_letters(state, file, -1, most);
  CHECK_OK(close(file));
}

static inline void print_state(uint64_t step, uint64_t state) {
  CHECK(dprintf(STDOUT_FILENO, "%lu %016lx\n", step, state) > 0);
}

/* What every benchmark program needs: libc calls that end the program when they fail, a clock and a digest.
 * The suites' programs also share a command line:
 *
 *   NAME prepare SIZE DIR                 writes the seeded input into the directory DIR
 *   NAME run SIZE DIR THREADS [PASSES]    prints a short result, the same for any one SIZE and THREADS
 *
 * Each pass does all of the work again, and prints the result again.
 * SIZE is small, medium or large. Output files go in the current directory. The status is 1 after a failure,
 * and 2 after bad usage.
 */
#pragma once

#include <pthread.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum size { SMALL, MEDIUM, LARGE, SIZES };
extern const char* const SIZE_NAMES[SIZES];

enum { MAX_THREADS = 256 };

typedef void prepare_function(enum size size, const char* dir);
typedef void run_function(enum size size, const char* dir, int threads);

/* prepare is null for a program that generates its data in memory. */
int bench_main(int argc, char** argv, prepare_function* prepare, run_function* run);

__attribute__((noreturn, format(printf, 1, 2))) void fail(const char* format, ...);

/* Fails if it is null. */
void* allocated(void* memory);

/* For a size of 0, the C library may return null. */
static inline size_t bytes_for(size_t count, size_t each) { return count * each != 0 ? count * each : 1; }

/* Inlined, because an audit of memory views shares by the caller of malloc. One caller would share it all. */
static inline __attribute__((always_inline)) void* allocate(size_t count, size_t each) {
  return allocated(malloc(bytes_for(count, each)));
}

static inline __attribute__((always_inline)) void* allocate_zeroed(size_t count, size_t each) {
  return allocated(calloc(count, each));
}

static inline __attribute__((always_inline)) void* reallocate(void* old, size_t count, size_t each) {
  return allocated(realloc(old, bytes_for(count, each)));
}

pthread_t start_thread(void* (*work)(void*), void* argument);
void join_thread(pthread_t thread);

/* Starts a new thread for each element of an array, and joins them all. */
void run_threads(int threads, void* (*work)(void*), void* arguments, size_t each);

struct range {
  size_t begin, end;
};

static inline struct range share_of(size_t total, int part, int parts) {
  return (struct range){total * part / parts, total * (part + 1) / parts};
}

/* As share_of, but no line is divided. */
struct range lines_share_of(const char* text, size_t length, int part, int parts);

double seconds_now(void);

/* Folds bytes into a digest, which starts as 0. It detects accidents only, and is quick enough not to be
 * timed. */
uint64_t digest_bytes(uint64_t digest, const void* bytes, size_t length);
void print_digest(uint64_t digest);

/* What the experiments' programs share: arguments, seeded numbers, timing and the report. */
#pragma once

#include <stddef.h>
#include <stdint.h>

enum { PAGE_BYTES = 4096, MAX_THREADS = 256 };

_Noreturn void die(const char* format, ...) __attribute__((format(printf, 1, 2)));

/* Zeroed memory that no configuration makes persistent. */
void* map_volatile(size_t size);

/* An argument NAME=NUMBER. `*value` holds its default. */
struct parameter {
  const char* name;
  long* value;
  long least, most;
  const char* help;
};

/* The table ends with a null name. Any other argument gives the usage and status 2. */
void parse_arguments(char** argv, const struct parameter* table);

/* The finaliser of SplitMix64. Mixing a counter gives numbers that do not depend on the schedule. */
static inline uint64_t mix(uint64_t x) {
  x += 0x9e3779b97f4a7c15;
  x = (x ^ (x >> 30)) * 0xbf58476d1ce4e5b9;
  x = (x ^ (x >> 27)) * 0x94d049bb133111eb;
  return x ^ (x >> 31);
}

/* In [0, limit), without a division, which would show in the shortest operations. */
static inline uint64_t below(uint64_t random, uint64_t limit) {
  return (uint64_t)(((unsigned __int128)random * limit) >> 64);
}

/* In [0, 1). */
static inline double fraction(uint64_t random) { return (double)(random >> 11) * 0x1p-53; }

uint64_t digest_bytes(uint64_t digest, const void* bytes, size_t size);

/* A digest that is as quick as reading. */
uint64_t sum_words(const void* words, size_t count);

double seconds_now(void);

/* Runs `warm_up`, which may be null, and then `work` in the same threads, because each thread has page tables
 * of its own under NVthreads. Returns the seconds from when the warm-up is durable to when the work is. */
double time_threads(long threads, void (*warm_up)(long thread), void (*work)(long thread));

/* A barrier for the threads of time_threads(). */
void wait_for_team(void);

/* Prints the JSON object that the driver reads. A program with several parts prints one for each. */
void report(double seconds, long operations, uint64_t digest);

struct figure {
  const char* name;
  double value;
};

/* The same, with further figures. They end with a null name. */
void report_with(double seconds, long operations, uint64_t digest, const struct figure* figures);

/* Ends the program as a crash would. */
_Noreturn void kill_self(void);

/* For the experiments' programs, which take NAME=NUMBER arguments, time themselves and print a report. */
#pragma once

#include "bench.h"
#include "random.h"

enum { PAGE_BYTES = 4096 };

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

/* A digest that is as quick as reading. */
uint64_t sum_words(const void* words, size_t count);

/* Returns when all that this thread wrote or saw is durable. The program's memory defines it. */
void make_durable(void);

/* Runs `warm_up`, which may be null, and then `work` in the same threads, because each thread has page tables
 * of its own under NVthreads. Returns the seconds from when the warm-up is durable to when the work is. */
double time_threads(long threads, void (*warm_up)(long thread), void (*work)(long thread));

/* That of all threads, and of the library's flusher. */
double cpu_seconds_now(void);

/* The CPU time of the timed work, which time_threads() sets. Unless it is 0, the next report has it. */
extern double timed_cpu_seconds;

/* A barrier for the threads of time_threads(). */
void wait_for_team(void);

/* Prints the JSON object that the harness reads. A program with several parts prints one for each. */
void report(double seconds, long operations, uint64_t digest);

struct figure {
  const char* name;
  double value;
};

/* The same, with further figures. They end with a null name. */
void report_with(double seconds, long operations, uint64_t digest, const struct figure* figures);

/* Ends the program as a crash would. */
__attribute__((noreturn)) void kill_self(void);

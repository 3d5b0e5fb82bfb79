#include "bench.h"

#include <errno.h>
#include <inttypes.h>
#include <stdarg.h>
#include <sys/stat.h>
#include <time.h>

#include "random.h"

const char* const SIZE_NAMES[SIZES] = {"small", "medium", "large"};

static __attribute__((noreturn)) void refuse(const char* rule, const char* argument) {
  fprintf(stderr, "%s: %s, not '%s'\n", program_invocation_short_name, rule, argument);
  exit(2);
}

static enum size parse_size(const char* text) {
  for (enum size size = SMALL; size < SIZES; size++) {
    if (strcmp(text, SIZE_NAMES[size]) == 0) return size;
  }
  refuse("SIZE must be small, medium or large", text);
}

static int parse_count(const char* text, int most, const char* rule) {
  char* end;
  long count = strtol(text, &end, 10);
  if (*end || count < 1 || count > most) refuse(rule, text);
  return count;
}

int bench_main(int argc, char** argv, prepare_function* prepare, run_function* run) {
  bool preparing = argc == 4 && strcmp(argv[1], "prepare") == 0;
  bool running = (argc == 5 || argc == 6) && strcmp(argv[1], "run") == 0;
  if (!preparing && !running) {
    fprintf(stderr,
            "usage: %s {prepare SIZE DIR | run SIZE DIR THREADS [PASSES]}, "
            "where SIZE is small, medium or large\n",
            program_invocation_short_name);
    return 2;
  }

  enum size size = parse_size(argv[2]);
  const char* dir = argv[3];
  struct stat status;
  if (stat(dir, &status) != 0 || !S_ISDIR(status.st_mode)) refuse("DIR must be an existing directory", dir);

  if (running) {
    _Static_assert(MAX_THREADS == 256, "the message names the limit");
    int threads = parse_count(argv[4], MAX_THREADS, "THREADS must be from 1 to 256");
    int passes = argc == 6 ? parse_count(argv[5], 1000000, "PASSES must be from 1 to a million") : 1;
    for (int pass = 0; pass < passes; pass++) run(size, dir, threads);
  }
  if (preparing && prepare) prepare(size, dir);
  if (fflush(stdout) != 0) fail("cannot print the result: %s", strerror(errno));
  return 0;
}

void fail(const char* format, ...) {
  va_list arguments;
  va_start(arguments, format);
  fprintf(stderr, "%s: ", program_invocation_short_name);
  vfprintf(stderr, format, arguments);
  fputc('\n', stderr);
  va_end(arguments);
  exit(1);
}

void* allocated(void* memory) {
  if (!memory) fail("out of memory");
  return memory;
}

pthread_t start_thread(void* (*work)(void*), void* argument) {
  pthread_t thread;
  int error = pthread_create(&thread, NULL, work, argument);
  if (error) fail("cannot start a thread: %s", strerror(error));
  return thread;
}

void join_thread(pthread_t thread) {
  int error = pthread_join(thread, NULL);
  if (error) fail("cannot join a thread: %s", strerror(error));
}

void run_threads(int threads, void* (*work)(void*), void* arguments, size_t each) {
  pthread_t started[MAX_THREADS];
  for (int i = 0; i < threads; i++) started[i] = start_thread(work, (char*)arguments + i * each);
  for (int i = 0; i < threads; i++) join_thread(started[i]);
}

static size_t next_line_start(const char* text, size_t length, size_t at) {
  while (at > 0 && at < length && text[at - 1] != '\n') at++;
  return at;
}

struct range lines_share_of(const char* text, size_t length, int part, int parts) {
  struct range bytes = share_of(length, part, parts);
  return (struct range){next_line_start(text, length, bytes.begin), next_line_start(text, length, bytes.end)};
}

double seconds_now(void) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return (double)now.tv_sec + (double)now.tv_nsec * 1e-9;
}

uint64_t digest_bytes(uint64_t digest, const void* bytes, size_t length) {
  const char* next = bytes;
  uint64_t word;
  for (size_t left = length / sizeof word; left > 0; left--, next += sizeof word) {
    memcpy(&word, next, sizeof word);
    digest = ((digest << 29 | digest >> 35) ^ word) * GOLDEN_RATIO + 1;
  }
  word = 0;
  memcpy(&word, next, length % sizeof word);
  return scramble(scramble(digest ^ word) + length);
}

void print_digest(uint64_t digest) { printf("digest %016" PRIx64 "\n", digest); }

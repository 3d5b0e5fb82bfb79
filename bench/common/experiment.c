#include "experiment.h"

#include <errno.h>
#include <inttypes.h>
#include <signal.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

double timed_cpu_seconds;

void* map_volatile(size_t size) {
  void* memory = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (memory == MAP_FAILED) fail("cannot map %zu bytes: %m", size);
  return memory;
}

static bool assign(const struct parameter* parameter, const char* argument) {
  const size_t length = strlen(parameter->name);
  if (strncmp(argument, parameter->name, length) != 0 || argument[length] != '=') return false;
  const char* digits = argument + length + 1;
  char* end;
  const long value = strtol(digits, &end, 10);
  if (end == digits || *end != '\0' || value < parameter->least || value > parameter->most) return false;
  *parameter->value = value;
  return true;
}

void parse_arguments(char** argv, const struct parameter* table) {
  for (char** argument = argv + 1; *argument; argument++) {
    const struct parameter* p = table;
    while (p->name && !assign(p, *argument)) p++;
    if (p->name) continue;
    fprintf(stderr, "%s: cannot use '%s'. The arguments are:\n", program_invocation_short_name, *argument);
    for (p = table; p->name; p++)
      fprintf(stderr, "  %s=%ld\t%s (%ld to %ld)\n", p->name, *p->value, p->help, p->least, p->most);
    exit(2);
  }
}

uint64_t sum_words(const void* words, size_t count) {
  uint64_t sum = 0, sum_of_sums = 0;
  for (size_t i = 0; i < count; i++) {
    uint64_t word;
    memcpy(&word, (const char*)words + i * sizeof word, sizeof word);
    sum += word;
    sum_of_sums += sum;
  }
  return mix(sum) ^ sum_of_sums;
}

double cpu_seconds_now(void) {
  struct timespec now;
  clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &now);
  return now.tv_sec + now.tv_nsec / 1e9;
}

void report(double seconds, long operations, uint64_t digest) {
  report_with(seconds, operations, digest, &(struct figure){0});
}

void report_with(double seconds, long operations, uint64_t digest, const struct figure* figures) {
  printf("{\"seconds\": %.9f, \"operations\": %ld, \"digest\": \"%016" PRIx64 "\"", seconds, operations,
         digest);
  if (timed_cpu_seconds != 0) printf(", \"cpu_seconds\": %.9f", timed_cpu_seconds);
  timed_cpu_seconds = 0;
  for (; figures->name; figures++) printf(", \"%s\": %.9g", figures->name, figures->value);
  puts("}");
  fflush(stdout);
}

void kill_self(void) {
  kill(getpid(), SIGKILL);
  for (;;) pause();
}

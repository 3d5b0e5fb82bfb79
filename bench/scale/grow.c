/* Grows a store from nothing, and times that, opening it after a crash, and reading it.
 *
 *   grow fill OBJECTS BYTES    makes that many named objects of that size, syncs, and kills itself
 *   grow read OBJECTS BYTES    opens the store, finds an object, and then verifies them all
 */
#include <nvthreads.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

static double now(void) {
  struct timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  return time.tv_sec + time.tv_nsec / 1e9;
}

static const char* name_of(size_t number) {
  static char name[40];
  snprintf(name, sizeof name, "object %zu", number);
  return name;
}

static uint64_t word_of(size_t number, size_t index) {
  return (number << 32 | index) * 0x9e3779b97f4a7c15 + 1;
}

static int fail(const char* what) {
  perror(what);
  return 1;
}

static int fill(size_t objects, size_t bytes) {
  const double start = now();
  for (size_t number = 0; number < objects; number++) {
    nvbegin();
    uint64_t* words = nvmalloc(bytes, name_of(number));
    if (!words) return fail("grow: nvmalloc");
    for (size_t i = 0; i < bytes / 8; i++) words[i] = word_of(number, i);
    nvend();
  }
  if (nvsync() != 0) return fail("grow: nvsync");
  printf("filled in %.3f s\n", now() - start);
  fflush(stdout);
  return raise(SIGKILL);
}

static int read_all(size_t objects, size_t bytes) {
  const double start = now();
  if (!nvcrashed() || !nvlookup(name_of(objects - 1))) return fail("grow: nvlookup");
  const double opened = now();
  size_t wrong = 0;
  for (size_t number = 0; number < objects; number++) {
    const uint64_t* words = nvlookup(name_of(number));
    if (!words) return fail("grow: nvlookup");
    for (size_t i = 0; i < bytes / 8; i++) wrong += words[i] != word_of(number, i);
  }
  printf("opened in %.3f s, read in %.3f s, %zu words wrong\n", opened - start, now() - opened, wrong);
  return wrong != 0;
}

int main(int argc, char** argv) {
  const size_t objects = argc == 4 ? strtoull(argv[2], NULL, 10) : 0;
  if (objects > 0 && strcmp(argv[1], "fill") == 0) return fill(objects, strtoull(argv[3], NULL, 10));
  if (objects > 0 && strcmp(argv[1], "read") == 0) return read_all(objects, strtoull(argv[3], NULL, 10));
  fputs("usage: grow fill|read OBJECTS BYTES\n", stderr);
  return 2;
}

/* Makes named objects, syncs, and kills itself. With recover=1, it opens that store and verifies them all. */
#include <nvthreads.h>

#include "../../common/experiment.h"

static long objects = 1000, object_bytes = 8192, recover = 0;

static const char* name_of(long number) {
  static char name[40];
  snprintf(name, sizeof name, "object %ld", number);
  return name;
}

static uint64_t word_of(uint64_t number, uint64_t index) { return (number << 32 | index) * GOLDEN_RATIO + 1; }

static void fill(void) {
  const double start = seconds_now();
  for (long number = 0; number < objects; number++) {
    nvbegin();
    uint64_t* words = nvmalloc(object_bytes, name_of(number));
    if (!words) fail("cannot allocate %s: %m", name_of(number));
    for (long i = 0, count = object_bytes / 8; i < count; i++) words[i] = word_of(number, i);
    nvend();
  }
  if (nvsync() != 0) fail("cannot sync: %m");
  report(seconds_now() - start, 1, 0);
  kill_self();
}

static void read_all(void) {
  const double start = seconds_now();
  if (!nvcrashed() || !nvlookup(name_of(objects - 1))) fail("the last object is gone: %m");
  const double opened = seconds_now();
  long wrong = 0;
  for (long number = 0; number < objects; number++) {
    const uint64_t* words = nvlookup(name_of(number));
    if (!words) fail("%s is gone: %m", name_of(number));
    for (long i = 0; i < object_bytes / 8; i++) wrong += words[i] != word_of(number, i);
  }
  const double end = seconds_now();
  if (wrong) fail("%ld words are wrong", wrong);
  report_with(end - start, 1, 0,
              (struct figure[]){{"opening", opened - start}, {"reading", end - opened}, {0}});
}

int main(int argc, char** argv) {
  (void)argc;
  parse_arguments(argv, (struct parameter[]){
                            {"objects", &objects, 1, 1L << 32, "objects"},
                            {"object_bytes", &object_bytes, 1, 1L << 35, "the size of each"},
                            {"recover", &recover, 0, 1, "whether to read what an earlier run left"},
                            {0},
                        });
  recover ? read_all() : fill();
  return 0;
}

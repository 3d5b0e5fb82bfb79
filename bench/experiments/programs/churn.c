/* A job that fills its memory, and then rewrites some of its pages again and again until it is killed.
 *
 * It reads the time of day after each page, so it knows how long it has stood still. It opens no file, since
 * that could stall it. Instead it is steered by the name of one, which goes from "run" to "report" to
 * "resumed", and it takes the name "filled" itself once its memory is full. */
#include <sys/prctl.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#include "../../common/experiment.h"

enum { PAGE_WORDS = PAGE_BYTES / sizeof(uint64_t) };
/* Less than any restart takes, so a resumed job looks at once. */
static const int64_t LOOK_NANOSECONDS = 5000000;

static long mebibytes = 1024, stride = 20;
static uint64_t* memory;
static size_t pages, changing, rewrites;
static int64_t last_time, longest_stall, filled_at;

static int64_t nanoseconds_of(struct timespec time) {
  return time.tv_sec * INT64_C(1000000000) + time.tv_nsec;
}

/* The other clocks of a resumed job go on from its commit. */
static int64_t time_of_day(void) {
  struct timespec now;
  clock_gettime(CLOCK_REALTIME, &now);
  return nanoseconds_of(now);
}

static void note_progress(void) {
  const int64_t now = time_of_day();
  if (now - last_time > longest_stall) longest_stall = now - last_time;
  last_time = now;
}

static uint64_t first_value(size_t word) { return (word + 1) * UINT64_C(0x9e3779b97f4a7c15); }

static void check_word(size_t word) {
  const size_t page = word / PAGE_WORDS;
  const size_t times = page % stride == 0 ? rewrites / changing + (page / stride < rewrites % changing) : 0;
  if (memory[word] != first_value(word) + times) fail("wrong result: page %zu is not as it was", page);
}

/* It ends by a kill, which leaves the commit for another restart. */
static void check_after_restart(int64_t restarted_at) {
  const int64_t running_at = time_of_day();
  for (size_t page = 0; page < pages; page++) check_word(page * PAGE_WORDS);
  const int64_t touched_at = time_of_day();
  for (size_t page = 0; page < pages; page++) {
    const uint64_t* words = &memory[page * PAGE_WORDS];
    uint64_t wrong = 0;
    for (size_t i = 1; i < PAGE_WORDS; i++) wrong |= (words[i] - words[i - 1]) ^ first_value(0);
    if (wrong != 0) fail("wrong result: page %zu is not as it was", page);
  }
  report_with((running_at - restarted_at) / 1e9, 1, 0,
              (struct figure[]){{"touched", (touched_at - restarted_at) / 1e9}, {0}});
  kill_self();
}

/* In the order of the renamings, so that none is missed. */
static void look_for_orders(void) {
  static bool has_reported;
  struct stat status;
  if (access("run", F_OK) == 0) return;
  if (access("report", F_OK) == 0) {
    if (!has_reported)
      report_with((last_time - filled_at) / 1e9, rewrites, 0,
                  (struct figure[]){{"stall", longest_stall / 1e9}, {0}});
    has_reported = true;
    return;
  }
  if (stat("resumed", &status) != 0) fail("there is no file 'run': %m");
  check_after_restart(nanoseconds_of(status.st_mtim));
}

int main(int argc, char** argv) {
  (void)argc;
  parse_arguments(argv, (struct parameter[]){
                            {"mebibytes", &mebibytes, 1, 1L << 20, "the size of its memory"},
                            {"stride", &stride, 1, 256, "one page in so many changes"},
                            {0},
                        });
  if (access("resumed", F_OK) == 0) fail("it has started again instead of resuming");
  pages = (mebibytes << 20) / PAGE_BYTES;
  changing = (pages + stride - 1) / stride;
  memory = map_volatile(pages * PAGE_BYTES);
  last_time = time_of_day();
  for (size_t page = 0; page < pages; page++) {
    for (size_t i = 0; i < PAGE_WORDS; i++)
      memory[page * PAGE_WORDS + i] = first_value(page * PAGE_WORDS + i);
    note_progress();
  }
  filled_at = last_time;
  prctl(PR_SET_NAME, "filled");
  for (int64_t looked_at = last_time;;) {
    uint64_t* words = &memory[rewrites++ % changing * stride * PAGE_WORDS];
    for (size_t i = 0; i < PAGE_WORDS; i++) words[i]++;
    note_progress();
    if (last_time - looked_at < LOOK_NANOSECONDS) continue;
    looked_at = last_time;
    look_for_orders();
  }
}

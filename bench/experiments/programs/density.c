/* Threads divide some pages between them. In each round, a thread rewrites the start of each of its pages, as
 * one region. An operation is one page in one round. */
#include <pthread.h>

#include "../memory/memory.h"

enum { PAGE_WORDS = PAGE_BYTES / sizeof(uint64_t), WARM_ROUNDS = 3 };

static long threads = 4, pages = 1000, percent = 100, rounds = 100;
static uint64_t (*memory)[PAGE_WORDS];

static void rewrite(long thread, long count) {
  /* A lock for each thread: one for all would measure the queue. */
  pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
  const long words = (PAGE_WORDS * percent + 50) / 100;
  const long first = pages * thread / threads, end = pages * (thread + 1) / threads;
  for (long round = 0; round < count; round++) {
    pthread_mutex_lock(&lock);
    for (long page = first; page < end; page++) {
      /* Each byte of the step is from 2 to 127, so each byte of a word changes, with or without a carry. */
      const uint64_t step = (mix(page) & 0x7f7f7f7f7f7f7f7f) | 0x0202020202020202;
      for (long word = 0; word < words; word++) memory[page][word] += step;
    }
    pthread_mutex_unlock(&lock);
  }
}

static void warm_up(long thread) { rewrite(thread, WARM_ROUNDS); }

static void work(long thread) { rewrite(thread, rounds); }

int main(int argc, char** argv) {
  (void)argc;
  parse_arguments(argv, (struct parameter[]){
                            {"threads", &threads, 1, MAX_THREADS, "threads"},
                            {"pages", &pages, 1, 1L << 24, "pages, of all threads together"},
                            {"percent", &percent, 1, 100, "the part of each page that changes"},
                            {"rounds", &rounds, 1, 1L << 30, "timed regions of each thread"},
                            {0},
                        });
  memory = open_root(pages * PAGE_BYTES, 0);
  const double seconds = time_threads(threads, warm_up, work);
  report(seconds, pages * rounds, digest_bytes(0, memory, pages * PAGE_BYTES));
  return 0;
}

/* Threads add to random keys of an array, each in a part of its own and under a lock of its own. */
#include "../tables/table.h"

static long threads = 1, parts = 2, keys = 65536, warm_ups = 1000, updates = 10000, traced = 0;

/* See shared_writes.c. */
static void stop_for_tracer(bool stops) {
  if (stops) __asm__ volatile("int3");
}

/* A thread takes whole parts, so that the result does not depend on the number of threads. */
static void update_parts(long thread, long first, long count, bool stops) {
  pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
  stop_for_tracer(stops);
  for (long part = thread; part < parts; part += threads) {
    for (long i = first + part; i < first + count; i += parts) {
      const uint64_t random = mix(i);
      pthread_mutex_lock(&lock);
      table_add(part * keys + below(random, keys), random);
      pthread_mutex_unlock(&lock);
      stop_for_tracer(stops);
    }
  }
}

static void warm_up(long thread) { update_parts(thread, 0, warm_ups, false); }

static void work(long thread) { update_parts(thread, warm_ups, updates, traced); }

int main(int argc, char** argv) {
  (void)argc;
  parse_arguments(argv, (struct parameter[]){
                            {"threads", &threads, 1, MAX_THREADS, "threads"},
                            {"parts", &parts, 1, MAX_THREADS, "parts, which the threads divide"},
                            {"keys", &keys, 1, 1L << 31, "keys in each part; 256 fill a page"},
                            {"warm_ups", &warm_ups, 0, 1L << 40, "updates before the clock starts"},
                            {"updates", &updates, 1, 1L << 40, "timed updates, of all threads together"},
                            {"traced", &traced, 0, 1, "whether it runs under shared_writes"},
                            {0},
                        });
  table_open(parts * keys, parts * keys);
  const double seconds = time_threads(threads, warm_up, work);
  report(seconds, updates, table_digest());
  return 0;
}

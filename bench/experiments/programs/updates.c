/* Threads add to random keys of a table, one key in each failure-atomic update. */
#include "../tables/table.h"

/* Loading is not measured, so it need not pay for a sync at each key. */
enum { LOAD_BATCH = 4096 };

static long threads = 1, keys = 256, loaded = 256, shuffled = 0, warm_ups = 1000, updates = 10000;

static void load(void) {
  /* A prime above any count of keys, so that its multiples visit each key once. */
  const uint64_t step = shuffled ? 2654435761 : 1;
  for (long first = 0; first < loaded; first += LOAD_BATCH) {
    begin_update();
    for (long i = first; i < loaded && i < first + LOAD_BATCH; i++)
      table_add(i * step % loaded * (keys / loaded), mix(i));
    end_update();
  }
}

static void update_share(long thread, long first, long count) {
  for (long i = first + thread; i < first + count; i += threads) {
    const uint64_t random = mix(i);
    begin_update();
    table_add(below(random, keys), random);
    end_update();
  }
}

static void warm_up(long thread) {
  /* For its reads, which map every page into this thread. They take no lock, so writers wait for them. */
  table_digest();
  wait_for_team();
  update_share(thread, 0, warm_ups);
}

static void work(long thread) { update_share(thread, warm_ups, updates); }

int main(int argc, char** argv) {
  (void)argc;
  parse_arguments(argv, (struct parameter[]){
                            {"threads", &threads, 1, MAX_THREADS, "threads, which share one lock"},
                            {"keys", &keys, 1, 1L << 31, "the range of the keys"},
                            {"loaded", &loaded, 1, 1L << 31, "evenly spaced keys that are added first"},
                            {"shuffled", &shuffled, 0, 1, "whether those are added out of order"},
                            {"warm_ups", &warm_ups, 0, 1L << 40, "updates before the clock starts"},
                            {"updates", &updates, 1, 1L << 40, "timed updates, of all threads together"},
                            {0},
                        });
  if (loaded > keys) fail("cannot load %ld of %ld keys", loaded, keys);
  const long additions = loaded + warm_ups + updates;
  table_open(keys, additions < keys ? additions : keys);
  load();
  const double seconds = time_threads(threads, warm_up, work);
  report(seconds, updates, table_digest());
  return 0;
}

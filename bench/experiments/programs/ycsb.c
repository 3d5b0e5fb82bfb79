/* YCSB's mixes on a table whose values are objects of their own. One run reports a part for each mix. */
#include <math.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

#include "../tables/map.h"

enum { RECORD_BYTES = 100, LOAD_BATCH = 4096, MIXES = 4 };

/* In the last, a write deletes its key or inserts it again. */
static const struct mix {
  uint64_t writes_in_100;
  bool churns;
} MIX[MIXES] = {{50, false}, {5, false}, {0, false}, {50, true}};

struct request {
  uint32_t key;
  bool writes;
};

static long records = 100000, reads = 1000000, write_cost = 4, churn_cost = 200;
static struct request* requests;
static double* latencies;
static uint64_t draws, seen;

/* Gray's generator, with YCSB's constant. A prime multiplier scatters the ranks over the keys. */
static void draw_requests(const struct mix* mix_of, long count) {
  const double theta = 0.99, first_two = 1 + pow(0.5, theta);
  double zeta = 0;
  for (long rank = 1; rank <= records; rank++) zeta += pow(rank, -theta);
  const double eta = (1 - pow(2.0 / records, 1 - theta)) / (1 - first_two / zeta);
  for (long i = 0; i < count; i++, draws += 2) {
    const double u = fraction(mix(draws));
    const uint64_t rank =
        u * zeta < first_two ? u * zeta >= 1 : records * pow(eta * u - eta + 1, 1 / (1 - theta));
    requests[i] =
        (struct request){rank * 2654435761 % records, below(mix(draws + 1), 100) < mix_of->writes_in_100};
  }
}

static void write_record(reference record) {
  uint64_t words[(RECORD_BYTES + 7) / 8];
  seen = mix(seen);
  for (size_t i = 0; i < sizeof words / sizeof *words; i++) words[i] = seen * (2 * i + 1);
  put(follow(record), words, RECORD_BYTES);
}

static void insert(uint64_t key) {
  const reference record = new_object(RECORD_BYTES);
  write_record(record);
  table_add(key, record);
}

static void serve(struct request request, bool churns) {
  begin_update();
  const struct value* value = table_find(request.key);
  const reference record = value ? value->sum : 0;
  if (!request.writes) {
    if (record) seen += sum_words(follow(record), RECORD_BYTES / 8);
  } else if (!record) {
    insert(request.key);
  } else if (churns) {
    table_remove(request.key);
    free_object(record);
  } else {
    write_record(record);
  }
  end_update();
}

static int compare(const void* a, const void* b) {
  return (*(const double*)a > *(const double*)b) - (*(const double*)a < *(const double*)b);
}

/* Reading the clock would hide a part of any overhead, so latencies have a pass of their own. */
static void run_mix(const struct mix* mix_of) {
  const long cost = mix_of->churns ? churn_cost : write_cost;
  const long count = 1 + reads * 100 / (100 + mix_of->writes_in_100 * cost), sampled = (count + 1) / 2;
  draw_requests(mix_of, count + sampled);
  double last = seconds_now();
  for (long i = 0; i < sampled; i++) {
    serve(requests[count + i], mix_of->churns);
    const double now = seconds_now();
    latencies[i] = now - last;
    last = now;
  }
  make_durable();

  const double start = seconds_now();
  for (long i = 0; i < count; i++) serve(requests[i], mix_of->churns);
  make_durable();
  const double seconds = seconds_now() - start;

  qsort(latencies, sampled, sizeof *latencies, compare);
  report_with(seconds, count, seen,
              (struct figure[]){{"p50", latencies[sampled / 2]},
                                {"p99", latencies[sampled * 99 / 100]},
                                {"p99.9", latencies[sampled * 999 / 1000]},
                                {0}});
}

int main(int argc, char** argv) {
  (void)argc;
  parse_arguments(
      argv, (struct parameter[]){
                {"records", &records, 3, 1L << 31, "records, which are loaded first"},
                {"reads", &reads, 1, 1L << 31, "timed operations of the mix that only reads"},
                {"write_cost", &write_cost, 0, 1000, "a write's extra time in reads, to size the others"},
                {"churn_cost", &churn_cost, 0, 1000, "the same for an insert or a delete"},
                {0},
            });
  requests = map_volatile(2 * (reads + 1) * sizeof *requests);
  latencies =
      memset(map_volatile((reads / 2 + 1) * sizeof *latencies), 0, (reads / 2 + 1) * sizeof *latencies);
  table_open(records, records);
  for (long first = 0; first < records; first += LOAD_BATCH) {
    begin_update();
    for (long key = first; key < records && key < first + LOAD_BATCH; key++) insert(key);
    end_update();
  }
  make_durable();
  for (int i = 0; i < MIXES; i++) run_mix(&MIX[i]);
  return 0;
}

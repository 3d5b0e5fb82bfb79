/* The key-value example's own code, on requests and replies that are held in memory. An operation is one
 * request. It also reports the shares of the time that the pool was attached and that the table took. */
#include "../../../examples/kv_table.h"
#include "../memory/memory.h"

enum { LINE_BYTES = 32, SETS_IN_100 = 10 };

static long keys = 10000, value_bytes = 64, requests = 100000, batch_size = 256, detaches = 1;
static struct table table;
static struct request* batch;
static double table_seconds;

/* Its pages are touched, so that no fault is timed. */
static FILE* open_buffer(size_t size, char** bytes) {
  *bytes = memset(map_volatile(size), 0, size);
  FILE* stream = fmemopen(*bytes, size, "w+");
  if (!stream) fail("cannot open a stream: %m");
  return stream;
}

static void write_request(FILE* out, uint64_t key, bool sets, uint64_t random) {
  fprintf(out, "%s user%lu%s", sets ? "set" : "get", key, sets ? " " : "");
  for (long i = 0; sets && i < value_bytes; i++) putc_unlocked('!' + below(mix(random + i), 94), out);
  putc('\n', out);
}

/* A set of each key, and then the mix. */
static FILE* make_requests(long count) {
  char* bytes;
  FILE* stream = open_buffer((keys + count) * LINE_BYTES + (keys + count / 5) * value_bytes, &bytes);
  for (long key = 0; key < keys; key++) write_request(stream, key, true, mix(key));
  for (long i = 0; i < count; i++)
    write_request(stream, below(mix(i), keys), below(mix(~i), 100) < SETS_IN_100, mix(i));
  rewind(stream);
  return stream;
}

static void attach(void) { require(nvpool_attach(table.pool, NVPOOL_READ_WRITE) == 0, "nvpool_attach"); }

static void serve(FILE* in, FILE* out, long left, long most) {
  while (left > 0) {
    const size_t count = read_requests(in, batch, left < most ? left : most);
    if (count == 0) fail("the requests ran out");
    if (detaches) attach();
    const double start = seconds_now();
    apply_requests(&table, batch, count);
    table_seconds += seconds_now() - start;
    if (detaches) nvpool_detach(table.pool);
    write_replies(out, batch, count);
    left -= count;
  }
  make_durable();
}

static double seconds_attached(void) {
  struct nvpool_exposure exposure;
  require(nvpool_exposure(table.pool, &exposure) == 0, "nvpool_exposure");
  return exposure.attached;
}

int main(int argc, char** argv) {
  (void)argc;
  enum { LARGEST_BATCH = 4096 };
  parse_arguments(argv, (struct parameter[]){
                            {"keys", &keys, 1, 100000, "keys, which are set first"},
                            {"value_bytes", &value_bytes, 1, VALUE_MAX, "the size of each value"},
                            {"requests", &requests, 1, 1L << 30, "timed requests"},
                            {"batch", &batch_size, 1, LARGEST_BATCH, "requests in a region"},
                            {"detaches", &detaches, 0, 1, "whether the pool is detached between batches"},
                            {0},
                        });
  const long warm_ups = requests / 4;
  FILE* in = make_requests(warm_ups + requests);
  char* replies;
  FILE* out =
      open_buffer(keys * LINE_BYTES + (warm_ups + requests) * (LINE_BYTES + value_bytes * 4 / 3), &replies);
  batch = map_volatile(LARGEST_BATCH * sizeof *batch);
  table = open_table(put);
  if (!detaches) attach();
  serve(in, out, keys, LARGEST_BATCH);
  serve(in, out, warm_ups, batch_size);

  table_seconds = 0;
  const double start = seconds_now(), before = seconds_attached();
  serve(in, out, requests, batch_size);
  const double attached = seconds_attached() - before, seconds = seconds_now() - start;
  report_with(seconds, requests, digest_bytes(0, replies, ftell(out)),
              (struct figure[]){{"exposed", attached / seconds}, {"table", table_seconds / seconds}, {0}});
  return 0;
}

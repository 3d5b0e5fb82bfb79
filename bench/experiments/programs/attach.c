/* Attaches a populated pool, reads a word of it, and detaches it. */
#include <nvpool.h>

#include "../memory/memory.h"

/* The cost could follow the page tables, but not the data. So all pages are mapped, and few are written. */
enum { PAGE_WORDS = PAGE_BYTES / sizeof(uint64_t), STRIDE = 64 * PAGE_WORDS };

static long mebibytes = 1, windows = 10000;
static nvpool* pool;
static nvpool_id root;
static uint64_t words, seen;

static uint64_t* attach(void) {
  if (nvpool_attach(pool, NVPOOL_READ_WRITE) != 0) fail("cannot attach: %m");
  return nvpool_pointer(root);
}

static void populate(void) {
  uint64_t* data = attach();
  for (uint64_t at = 0; at < words; at += STRIDE) put(&data[at], &(uint64_t){mix(at)}, sizeof *data);
  for (uint64_t at = 0; at < words; at += PAGE_WORDS) seen += data[at];
  nvpool_detach(pool);
  make_durable();
}

static void open_windows(long count) {
  for (long i = 0; i < count; i++) {
    seen = mix(seen ^ attach()[below(mix(i), words / STRIDE) * STRIDE]);
    nvpool_detach(pool);
  }
}

int main(int argc, char** argv) {
  (void)argc;
  parse_arguments(argv, (struct parameter[]){
                            {"mebibytes", &mebibytes, 1, 250L << 10, "the size of the pool"},
                            {"windows", &windows, 1, 1L << 40, "timed pairs of an attach and a detach"},
                            {0},
                        });
  words = (mebibytes << 20) / sizeof(uint64_t);
  pool = nvpool_create("pool", (mebibytes << 20) + 16);
  root = pool ? nvpool_root(pool, mebibytes << 20) : NVPOOL_NULL;
  if (!root) fail("cannot make the pool: %m");
  populate();
  open_windows(windows / 4);
  const double start = seconds_now();
  open_windows(windows);
  report(seconds_now() - start, windows, seen);
  return 0;
}

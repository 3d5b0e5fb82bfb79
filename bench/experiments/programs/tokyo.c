/* One thread replaces the values of random records in Tokyo Cabinet's B+tree.
 *
 * The tree keeps the pages that it uses in a cache on the heap, and writes one to its file only to evict or
 * to sync it. Here the cache holds them all. So with no sync, the same code is a tree in memory, and with
 * NVTHREADS_PERSIST=heap the library's own lock makes each put a region. */
#include <tcbdb.h>

#include "../memory/memory.h"

enum durability { LEAVE_IN_HEAP, SYNC_FILE, TRANSACTION };
enum { KEY_BYTES = 8, MAX_VALUE_BYTES = 65536 };
static const char TREE_FILE[] = "tokyo.tcb";

static long durability = LEAVE_IN_HEAP, records = 2000, value_bytes = 64, warm_ups = 100, updates = 1000;
static long crash = 0, recover = 0;
static TCBDB* tree;

static void check(bool ok) {
  if (!ok) fail("Tokyo Cabinet: %s", tcbdberrmsg(tcbdbecode(tree)));
}

static void open_file(int mode) {
  tree = tcbdbnew();
  check(tcbdbsetmutex(tree));
  check(tcbdbsetcache(tree, records, records));
  check(tcbdbopen(tree, TREE_FILE, BDBOWRITER | mode | (durability == TRANSACTION ? BDBOTSYNC : 0)));
}

/* Reading a tree that is all in its cache follows one pointer out of the heap: that to the comparison. */
static void adopt(TCBDB* recovered) {
  if (!recovered) fail("there is no tree to recover");
  tree = recovered;
  tree->cmp = tccmplexical;
}

/* Big-endian, so that the default comparison keeps records in order. */
static uint64_t key_of(long record) { return __builtin_bswap64(record); }

static void put_record(long record, uint64_t version) {
  static uint64_t value[MAX_VALUE_BYTES / sizeof(uint64_t)];
  /* All of the value changes, or a diff would have less to log than the file has to write. */
  const uint64_t random = mix(version) | 1;
  for (long word = 0; word * 8 < value_bytes; word++) value[word] = random * (word + 1);
  const uint64_t key = key_of(record);
  check(tcbdbput(tree, &key, KEY_BYTES, value, value_bytes));
}

static void update(long first, long count) {
  for (long i = first; i < first + count; i++) {
    if (durability == TRANSACTION) check(tcbdbtranbegin(tree));
    put_record(below(mix(i), records), records + i);
    if (durability == TRANSACTION) check(tcbdbtrancommit(tree));
    if (durability == SYNC_FILE) check(tcbdbsync(tree));
  }
}

static uint64_t digest_records(void) {
  uint64_t digest = tcbdbrnum(tree);
  for (long record = 0; record < records; record++) {
    const uint64_t key = key_of(record);
    int size;
    const void* value = tcbdbget3(tree, &key, KEY_BYTES, &size);
    if (!value) fail("record %ld is missing", record);
    digest = digest_bytes(digest, value, size);
  }
  return digest;
}

static void warm_up(long thread) {
  (void)thread;
  /* Loading is not measured, and as one region it waits for one sync. */
  begin_update();
  for (long record = 0; record < records; record++) put_record(record, record);
  end_update();
  if (durability != LEAVE_IN_HEAP) check(tcbdbsync(tree));
  update(0, warm_ups);
}

static void work(long thread) {
  (void)thread;
  update(warm_ups, updates);
}

int main(int argc, char** argv) {
  (void)argc;
  parse_arguments(argv,
                  (struct parameter[]){
                      {"durability", &durability, 0, 2, "0 no call, 1 tcbdbsync, 2 a synced transaction"},
                      {"records", &records, 1, 1L << 24, "records"},
                      {"value_bytes", &value_bytes, 1, MAX_VALUE_BYTES, "the size of a value"},
                      {"warm_ups", &warm_ups, 0, 1L << 40, "updates before the clock starts"},
                      {"updates", &updates, 1, 1L << 40, "timed updates"},
                      {"crash", &crash, 0, 1, "whether to end with SIGKILL"},
                      {"recover", &recover, 0, 1, "only report what the last run left"},
                      {0},
                  });
  TCBDB** root = open_root(sizeof *root, 0);
  if (recover) {
    durability == LEAVE_IN_HEAP ? adopt(*root) : open_file(0);
    report(0, 0, digest_records());
    return 0;
  }
  open_file(BDBOCREAT | BDBOTRUNC);
  *root = tree;
  const double seconds = time_threads(1, warm_up, work);
  /* A run that is to be recovered reads nothing back: each read's unlock would be one more chance to sync. */
  report(seconds, updates, crash ? 0 : digest_records());
  if (crash) kill_self();
  return 0;
}

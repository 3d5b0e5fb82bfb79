// Tokyo Cabinet's hash database, with its own transactions off.
//
//   tokyo work FILE STEPS SYNC_EVERY [MAPPED_BYTES]    goes on from what the file holds
//   tokyo check FILE                                   prints how many steps each thread has made
//
// Each thread has keys of its own, and a fixed sequence of steps that replace or remove their records. So the
// database is consistent only if it holds just what some number of each thread's steps leave.
#include <stdlib.h>
#include <tchdb.h>

#include "../../bench/common/random.h"
#include "../conformance/common/threading.h"

enum { kThreads = 4, kKeys = 1024, kMostWords = 128 };

struct key {
  uint32_t thread, slot;
};

static TCHDB* database;
static uint64_t made[kThreads], steps, sync_every;

static void require(bool ok, const char* what) {
  if (ok) return;
  printf("inconsistent: %s (%s)\n", what, tchdberrmsg(tchdbecode(database)));
  exit(3);
}

static struct key key_of(uint32_t thread, uint64_t step) {
  return (struct key){thread, scramble(step * kThreads + thread) % kKeys};
}

// Never two in a row, so a thread is at most two steps beyond its latest record: a put, and the removal of
// what that put.
static bool removes(uint64_t step) { return step % 5 == 0; }

// Sizes vary, so that records move and free blocks are reused.
static int fill(uint64_t* value, uint32_t thread, uint64_t step) {
  const int words = 1 + scramble(~step + thread) % kMostWords;
  for (int i = 0; i < words; i++) value[i] = i == 0 ? step : scramble(step + i);
  return words * (int)sizeof *value;
}

static bool is_left_by(uint32_t thread, uint64_t count, const uint64_t* found) {
  bool is_settled[kKeys] = {false};
  int settled = 0;
  for (uint64_t step = count; step != 0 && settled < kKeys; step--) {
    const uint32_t slot = key_of(thread, step).slot;
    if (is_settled[slot]) continue;
    is_settled[slot] = true, settled++;
    if (found[slot] != (removes(step) ? 0 : step)) return false;
  }
  for (int slot = 0; slot < kKeys; slot++) {
    if (!is_settled[slot] && found[slot] != 0) return false;
  }
  return true;
}

static void verify(void) {
  static uint64_t found[kThreads][kKeys];
  uint64_t records = 0, walked = 0;
  for (struct key key = {0, 0}; key.thread < kThreads;
       key.slot = (key.slot + 1) % kKeys, key.thread += !key.slot) {
    uint64_t value[kMostWords + 1], wanted[kMostWords];
    const int size = tchdbget3(database, &key, sizeof key, value, sizeof value);
    require(size >= 0 || tchdbecode(database) == TCENOREC, "a record cannot be read");
    if (size < 0) continue;
    require(size == fill(wanted, key.thread, value[0]) && memcmp(value, wanted, size) == 0,
            "a value is torn");
    found[key.thread][key.slot] = value[0];
    if (value[0] > made[key.thread]) made[key.thread] = value[0];
    records++;
  }
  require(tchdbiterinit(database), "the records cannot be walked");
  int size;
  for (void* key; walked <= records && (key = tchdbiternext(database, &size)) != NULL; walked++) free(key);
  require(walked == records, "the records in the file are not those that the buckets lead to");
  require(tchdbrnum(database) == records, "the header's count is wrong");
  for (uint32_t thread = 0; thread < kThreads; thread++) {
    const uint64_t latest = made[thread];
    for (made[thread] += 2; !is_left_by(thread, made[thread], found[thread]); made[thread]--)
      require(made[thread] > latest, "a step is missing");
  }
}

static void* work(void* argument) {
  const uint32_t thread = (uintptr_t)argument;
  for (uint64_t done = 1; done <= steps; done++) {
    const uint64_t step = made[thread] + done;
    const struct key key = key_of(thread, step);
    uint64_t value[kMostWords];
    require(removes(step) ? tchdbout(database, &key, sizeof key) || tchdbecode(database) == TCENOREC
                          : tchdbput(database, &key, sizeof key, value, fill(value, thread, step)),
            "an update fails");
    if (sync_every == 0 || done % sync_every != 0) continue;
    require(tchdbsync(database), "a sync fails");
    dprintf(STDOUT_FILENO, "synced %u %lu\n", thread, step);
  }
  return NULL;
}

int main(int argc, char** argv) {
  const bool works = argc >= 5 && strcmp(argv[1], "work") == 0;
  CHECK(works || (argc == 3 && strcmp(argv[1], "check") == 0));
  database = tchdbnew();
  CHECK(tchdbsetmutex(database) && tchdbtune(database, 2 * kKeys, -1, -1, 0));
  // What lies beyond is read and written with system calls.
  if (argc > 5) CHECK(tchdbsetxmsiz(database, atol(argv[5])));
  require(tchdbopen(database, argv[2], works ? HDBOWRITER | HDBOCREAT : HDBOREADER), "it does not open");
  verify();
  if (works) {
    steps = atol(argv[3]), sync_every = atol(argv[4]);
    dprintf(STDOUT_FILENO, "open\n");
    run_in_threads(kThreads, work);
  }
  for (int thread = 0; thread < kThreads && !works; thread++) printf("%lu\n", made[thread]);
  require(tchdbclose(database), "it does not close");
  return 0;
}

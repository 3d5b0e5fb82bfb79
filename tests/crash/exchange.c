/* A crash workload without a lock: a worker fills a parcel, swaps it into a slot, and frees the one that was
 * there. See workload.h. */
#include "parcel.h"

enum { SLOTS = 64 };

static struct market {
  _Atomic uint64_t steps[WORKERS];
  struct parcel* _Atomic slots[SLOTS];
} * market;

static void find_or_create(void) { CHECK((market = nvmalloc(sizeof *market, "market"))); }

static uint64_t steps_made(int worker) { return market->steps[worker]; }

static int slot_of(int worker, uint64_t step) { return scramble(~step_seed(worker, step)) % SLOTS; }

static void make_step(int worker, uint64_t step) {
  struct parcel* old = atomic_exchange(&market->slots[slot_of(worker, step)], make_parcel(worker, step));
  audit_parcel(old);
  nvfree(old);
  atomic_store_explicit(&market->steps[worker], step, memory_order_release);
}

/* No slot may be older than a step that was counted, or newer than one that was under way. */
static uint64_t audit_and_count_blocks(void) {
  uint64_t blocks = 1;
  for (int slot = 0; slot < SLOTS; slot++) {
    const struct parcel* parcel = market->slots[slot];
    blocks += audit_parcel(parcel);
    if (!parcel) continue;
    CHECK(slot_of(parcel->worker, parcel->step) == slot && parcel->step <= steps_made(parcel->worker) + 1);
  }
  for (int w = 0; w < WORKERS; w++) {
    for (uint64_t step = 1; step <= steps_made(w); step++) {
      const struct parcel* parcel = market->slots[slot_of(w, step)];
      CHECK(parcel && (parcel->worker != (uint64_t)w || parcel->step >= step));
    }
  }
  return blocks;
}

int main(int argc, char** argv) {
  traits.is_lock_free = true;
  traits.most_leaked = WORKERS;
  return run_workload(argc, argv);
}

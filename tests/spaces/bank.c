/* A crash workload whose regions span spaces and pools: transfers between accounts that lie, with their
 * locks, in one of those each. Receipts come and go in a pool. See workload.h. */
#include <nvpool.h>
#include <petamem.h>

#include "../crash/workload.h"

enum { SPACES = 3, ACCOUNTS = SPACES + 2, RECEIPTS = 8, OPENING_BALANCE = 1000 };

struct account {
  pthread_mutex_t lock;
  int64_t balance;
};

static struct bank {
  int spaces[SPACES];
  struct account* in_space; /* The same address in each. */
  struct {
    uint64_t transfers;
    nvpool_id receipts[RECEIPTS];
  } tellers[WORKERS];
} * bank;

static nvpool* pools[ACCOUNTS - SPACES];

struct transfer {
  int from, to, amount;
};

static struct transfer transfer_of(int worker, uint64_t step) {
  uint64_t seed = step_seed(worker, step);
  int from = seed % ACCOUNTS;
  return (struct transfer){from, (from + 1 + (seed >> 16) % (ACCOUNTS - 1)) % ACCOUNTS, 1 + (seed >> 40)};
}

static size_t receipt_size(uint64_t seed) { return seed % 16 == 0 ? 70 * KIB : 1 + (seed >> 8) % 900; }

/* A pool must be attached. */
static struct account* visit(int account) {
  if (account >= SPACES) return nvpool_pointer(nvpool_root(pools[account - SPACES], sizeof(struct account)));
  CHECK(petamem_switch_ams(petamem_get_id(), bank->spaces[account]) == 0);
  return bank->in_space;
}

static void attach_pools(void) {
  for (size_t i = 0; i < COUNT(pools); i++) CHECK(nvpool_attach(pools[i], NVPOOL_READ_WRITE) == 0);
}

static void detach_pools(void) {
  for (size_t i = 0; i < COUNT(pools); i++) CHECK(nvpool_detach(pools[i]) == 0);
}

static void find_or_create(void) {
  const bool is_new = (bank = nvlookup("bank")) == NULL;
  for (size_t i = 0; i < COUNT(pools); i++) {
    const char name[] = {(char)('a' + i), 0};
    CHECK((pools[i] = is_new ? nvpool_create(name, i == 0 ? 8 * MIB : GIB) : nvpool_open(name)));
  }
  if (!is_new) return;
  CHECK((bank = nvmalloc(sizeof *bank, "bank")));
  for (int i = 0; i < SPACES; i++) {
    CHECK((bank->spaces[i] = petamem_create()) >= 0);
    CHECK((bank->in_space = petamem_malloc("account", bank->spaces[i], sizeof(struct account))));
  }
  attach_pools();
  for (int i = 0; i < ACCOUNTS; i++) visit(i)->balance = OPENING_BALANCE;
  detach_pools();
}

static uint64_t steps_made(int worker) { return bank->tellers[worker].transfers; }

/* Its extents go to others afterwards, who must find zeros there. */
static void use_a_passing_space(void) {
  const int space = petamem_create();
  const int home = petamem_get_id();
  CHECK(space >= 0 && petamem_switch_ams(home, space) == 0);
  char* block = petamem_malloc("passing", space, 300 * KIB);
  CHECK(block != NULL && is_zero(block, 300 * KIB));
  for (size_t offset = 0; offset < 300 * KIB; offset += 60 * KIB) block[offset] = 1;
  CHECK(petamem_switch_ams(space, home) == 0 && petamem_kill(space) == 0);
}

static void make_step(int worker, uint64_t step) {
  const struct transfer transfer = transfer_of(worker, step);
  const uint64_t seed = step_seed(worker, step);
  if (seed % 61 == 0) use_a_passing_space();
  attach_pools();
  CHECK(pthread_mutex_lock(&visit(transfer.from < transfer.to ? transfer.from : transfer.to)->lock) == 0);
  CHECK(pthread_mutex_lock(&visit(transfer.from < transfer.to ? transfer.to : transfer.from)->lock) == 0);
  visit(transfer.from)->balance -= transfer.amount;
  bank->tellers[worker].transfers++;
  CHECK(pthread_mutex_unlock(&visit(transfer.from)->lock) == 0);
  nvpool_id* receipt = &bank->tellers[worker].receipts[step % RECEIPTS];
  CHECK(nvpool_free(*receipt) == 0 && (*receipt = nvpool_alloc(pools[0], receipt_size(seed))) != NVPOOL_NULL);
  CHECK(is_zero(nvpool_pointer(*receipt), receipt_size(seed)));
  fill_pattern(nvpool_pointer(*receipt), receipt_size(seed), seed);
  struct account* payee = visit(transfer.to);
  const int64_t balance = payee->balance + transfer.amount;
  nvwrite(&payee->balance, &balance, sizeof balance);
  CHECK(pthread_mutex_unlock(&payee->lock) == 0);
  detach_pools();
}

static uint64_t audit_and_count_blocks(void) {
  int64_t gains[ACCOUNTS] = {0};
  attach_pools();
  for (int w = 0; w < WORKERS; w++) {
    for (uint64_t step = 1; step <= steps_made(w); step++) {
      const struct transfer transfer = transfer_of(w, step);
      gains[transfer.from] -= transfer.amount;
      gains[transfer.to] += transfer.amount;
      if (step + RECEIPTS <= steps_made(w)) continue;
      const void* receipt = nvpool_pointer(bank->tellers[w].receipts[step % RECEIPTS]);
      CHECK(receipt != NULL && has_pattern(receipt, receipt_size(step_seed(w, step)), step_seed(w, step)));
    }
  }
  for (int i = 0; i < ACCOUNTS; i++) CHECK(visit(i)->balance == OPENING_BALANCE + gains[i]);
  detach_pools();
  return 1;
}

int main(int argc, char** argv) { return run_workload(argc, argv); }

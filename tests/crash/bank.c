/* A crash workload of nested locks: transfers between accounts that have a lock each. See workload.h. */
#include "workload.h"

enum { ACCOUNTS = 24, OPENING_BALANCE = 1000, RECEIPTS = 128, RECEIPT_BYTES = 256 };

struct account {
  pthread_mutex_t lock;
  int64_t balance;
  char gap[700]; /* Some transfers stay within a page, and some span two. */
};

/* Receipts spread each region over more pages, and fill the log fast enough to be truncated often. */
struct teller {
  uint64_t transfers;
  uint8_t receipts[RECEIPTS][RECEIPT_BYTES];
};

struct transfer {
  int from, to, amount;
};

static struct bank {
  struct account accounts[ACCOUNTS];
  struct teller tellers[WORKERS];
} * bank;

static struct transfer transfer_of(int worker, uint64_t step) {
  uint64_t seed = step_seed(worker, step);
  int from = seed % ACCOUNTS;
  return (struct transfer){from, (from + 1 + (seed >> 16) % (ACCOUNTS - 1)) % ACCOUNTS, 1 + (seed >> 40)};
}

static void find_or_create(void) {
  bank = nvlookup("bank");
  if (bank) return;
  CHECK((bank = nvmalloc(sizeof *bank, "bank")));
  for (int i = 0; i < ACCOUNTS; i++) {
    CHECK(pthread_mutex_init(&bank->accounts[i].lock, NULL) == 0);
    bank->accounts[i].balance = OPENING_BALANCE;
  }
}

static uint64_t steps_made(int worker) { return bank->tellers[worker].transfers; }

/* The payer's lock goes first, so other tellers build on a debit whose credit has not been made yet. */
static void make_step(int worker, uint64_t step) {
  struct transfer transfer = transfer_of(worker, step);
  struct account *from = &bank->accounts[transfer.from], *to = &bank->accounts[transfer.to];
  struct teller* teller = &bank->tellers[worker];

  CHECK(pthread_mutex_lock(from < to ? &from->lock : &to->lock) == 0);
  CHECK(pthread_mutex_lock(from < to ? &to->lock : &from->lock) == 0);
  from->balance -= transfer.amount;
  teller->transfers++;
  CHECK(pthread_mutex_unlock(&from->lock) == 0);
  fill_pattern(teller->receipts[step % RECEIPTS], RECEIPT_BYTES, step_seed(worker, step));
  to->balance += transfer.amount;
  CHECK(pthread_mutex_unlock(&to->lock) == 0);
}

static void audit_receipts(int worker) {
  const struct teller* teller = &bank->tellers[worker];
  for (uint64_t age = 0; age < RECEIPTS; age++) {
    uint64_t step = teller->transfers - age;
    const uint8_t* receipt = teller->receipts[step % RECEIPTS];
    if (age < teller->transfers)
      CHECK(has_pattern(receipt, RECEIPT_BYTES, step_seed(worker, step)));
    else
      CHECK(is_zero(receipt, RECEIPT_BYTES));
  }
}

static uint64_t audit_and_count_blocks(void) {
  int64_t total = 0;
  for (int i = 0; i < ACCOUNTS; i++) total += bank->accounts[i].balance;
  CHECK(total == (int64_t)ACCOUNTS * OPENING_BALANCE);

  int64_t gains[ACCOUNTS] = {0};
  for (int w = 0; w < WORKERS; w++) {
    audit_receipts(w);
    for (uint64_t step = 1; step <= steps_made(w); step++) {
      struct transfer transfer = transfer_of(w, step);
      gains[transfer.from] -= transfer.amount;
      gains[transfer.to] += transfer.amount;
    }
  }
  for (int i = 0; i < ACCOUNTS; i++) CHECK(bank->accounts[i].balance == OPENING_BALANCE + gains[i]);
  return 1;
}

int main(int argc, char** argv) { return run_workload(argc, argv); }

/* A bank whose money survives kill -9.
 *
 *   bank [TRANSFERS]    audits the books, then makes that many more transfers, in rounds of 20,000
 *
 * A transfer holds two locks, which makes it one failure-atomic region. There is no recovery code: kill the
 * program whenever you like, and the next run finds every transfer either whole or not at all.
 */
#include <nvthreads.h>
#include <pthread.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

enum { ACCOUNTS = 64, OPENING_BALANCE = 1000, TELLERS = 4, ROUND = 20000 };

struct account {
  pthread_mutex_t lock; /* Persistent locks come back unlocked. */
  long balance;
  long payments;
};

static struct account* accounts;

static void open_bank(void) {
  nvbegin(); /* A crash must not leave a bank that is half set up. */
  accounts = nvmalloc(ACCOUNTS * sizeof *accounts, "accounts");
  if (!accounts) {
    perror("bank: nvmalloc");
    exit(1);
  }
  for (int i = 0; i < ACCOUNTS; i++) {
    pthread_mutex_init(&accounts[i].lock, NULL);
    accounts[i].balance = OPENING_BALANCE;
  }
  nvend();
}

static void transfer(struct account* from, struct account* to, long amount) {
  pthread_mutex_lock(from < to ? &from->lock : &to->lock); /* In address order, against deadlock. */
  pthread_mutex_lock(from < to ? &to->lock : &from->lock);
  if (amount > from->balance) amount = from->balance;
  from->balance -= amount;
  to->balance += amount;
  from->payments++;
  pthread_mutex_unlock(&to->lock);
  pthread_mutex_unlock(&from->lock);
}

static void* teller(void* argument) {
  unsigned seed = (uintptr_t)argument;
  for (int i = 0; i < ROUND / TELLERS; i++) {
    int from = rand_r(&seed) % ACCOUNTS;
    int to = (from + 1 + rand_r(&seed) % (ACCOUNTS - 1)) % ACCOUNTS;
    transfer(&accounts[from], &accounts[to], rand_r(&seed) % 100);
  }
  return NULL;
}

static void audit(const char* occasion) {
  long total = 0, transfers = 0;
  for (int i = 0; i < ACCOUNTS; i++) {
    total += accounts[i].balance;
    transfers += accounts[i].payments;
  }
  bool right = total == (long)ACCOUNTS * OPENING_BALANCE;
  printf("%s: %ld transfers, total %ld (%s)\n", occasion, transfers, total, right ? "right" : "WRONG");
  fflush(stdout);
  if (!right) exit(1);
}

int main(int argc, char** argv) {
  long transfers = argc > 1 ? atol(argv[1]) : 10L * ROUND;

  accounts = nvlookup("accounts");
  if (accounts) {
    audit(nvcrashed() ? "recovered" : "reopened");
  } else {
    open_bank();
    audit("opened");
  }

  for (long made = 0; made < transfers; made += ROUND) {
    pthread_t tellers[TELLERS];
    for (int i = 0; i < TELLERS; i++) pthread_create(&tellers[i], NULL, teller, (void*)random());
    for (int i = 0; i < TELLERS; i++) pthread_join(tellers[i], NULL);
    if (nvsync() != 0) { /* What we report must survive even a power failure. */
      perror("bank: nvsync");
      return 1;
    }
    audit("durable");
  }
  return 0;
}

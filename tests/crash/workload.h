/* Drives a crash workload: recovers it, audits it, and reports each step of its workers on a board.
 *
 *   PROGRAM BOARD work STEPS SYNC_EVERY   each worker makes STEPS steps, with an nvsync() after about one in
 *                                         SYNC_EVERY (0: never)
 *   PROGRAM BOARD die NANOSECONDS         opens the store, and is killed that long after it began to
 *
 * What a step does follows from its worker and number alone, and the steps of different workers commute. So
 * the workers' step counts determine the whole state, and the audit can demand exactly that state. Where
 * workers race for a word instead, the audit demands a state that some order of those steps gives.
 */
#ifndef TESTS_CRASH_WORKLOAD_H
#define TESTS_CRASH_WORKLOAD_H

#include <fcntl.h>
#include <nvthreads.h>
#include <sched.h>
#include <stdatomic.h>
#include <sys/mman.h>
#include <time.h>

#include "../support/check.h"
#include "board.h"

/* The including file defines these. */
static void find_or_create(void);
static uint64_t steps_made(int worker);
static uint64_t audit_and_count_blocks(void);
static void make_step(int worker, uint64_t step);

enum { SETTLE_EVERY = 48 };

static struct board* board;
static struct traits traits; /* The including file may set these first. */
static uint64_t steps_wanted, sync_every;
static atomic_int waiting_for_calm;

static inline uint64_t step_seed(int worker, uint64_t step) { return scramble(step * WORKERS + worker); }

static void raise_to(uint64_t* field, uint64_t value) {
  uint64_t seen = board_read(field);
  while (seen < value)
    if (__atomic_compare_exchange_n(field, &seen, value, false, __ATOMIC_SEQ_CST, __ATOMIC_SEQ_CST)) return;
}

/* Both counts only grow. If no `begun` that is read after every `ended` is ahead of it, no region was open
 * between the two passes, so none of the ended ones can depend on an open one, then or later. */
static bool try_to_settle(void) {
  uint64_t ended[WORKERS];
  for (int w = 0; w < WORKERS; w++) ended[w] = board_read(&board->workers[w].ended);
  for (int w = 0; w < WORKERS; w++)
    if (board_read(&board->workers[w].begun) != ended[w]) return false;
  for (int w = 0; w < WORKERS; w++) raise_to(&board->workers[w].settled, ended[w]);
  return true;
}

/* Busy workers overlap nearly always, so now and then they hold back. A barrier would be a release, and
 * could hide an unlock that had failed to commit. */
static void settle(void) {
  waiting_for_calm++;
  while (!try_to_settle()) sched_yield();
  waiting_for_calm--;
}

static void* work(void* argument) {
  int worker = (int)(uintptr_t)argument;
  struct worker_report* report = &board->workers[worker];
  for (uint64_t made = 0; made < steps_wanted; made++) {
    uint64_t step = report->recovered + made + 1;
    while (waiting_for_calm) sched_yield();
    board_write(&report->begun, step);
    make_step(worker, step);
    board_write(&report->ended, step);

    uint64_t dice = scramble(step_seed(worker, step));
    if (!try_to_settle() && dice % SETTLE_EVERY == 0) settle();
    if (sync_every == 0 || (dice >> 32) % sync_every != 0) continue;
    if (nvsync() == 0)
      board_write(&report->acknowledged, step);
    else
      CHECK(errno == EBUSY);
  }
  return NULL;
}

static void map_board(const char* path) {
  int file = open(path, O_RDWR | O_CLOEXEC);
  CHECK(file >= 0);
  board = mmap(NULL, sizeof *board, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
  CHECK(board != MAP_FAILED);
  close(file);
}

static uint64_t now_ns(void) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return now.tv_sec * 1000000000ULL + now.tv_nsec;
}

/* A recovery is short. The kernel's timer hits it even when the test's process is not on a CPU. */
static void die_in(uint64_t ns) {
  struct sigevent event = {.sigev_notify = SIGEV_SIGNAL, .sigev_signo = SIGKILL};
  struct itimerspec delay = {.it_value = {.tv_sec = ns / 1000000000, .tv_nsec = ns % 1000000000}};
  timer_t timer;
  CHECK(ns > 0 && timer_create(CLOCK_MONOTONIC, &event, &timer) == 0);
  CHECK(timer_settime(timer, 0, &delay, NULL) == 0);
}

static void open_store(void) {
  uint64_t start = now_ns();
  board_write(&board->stage, STAGE_OPENING);
  if (nvopen(NULL) != 0) check(false, nverror(), __FILE__, __LINE__);
  board_write(&board->opening_ns, now_ns() - start);
  board_write(&board->stage, STAGE_OPEN);
}

static void recover_and_report(void) {
  open_store();
  board_write(&board->crashed, nvcrashed());
  nvbegin();
  find_or_create();
  nvend();
  CHECK(nvsync() == 0);
  board_write(&board->blocks, audit_and_count_blocks());
  for (int w = 0; w < WORKERS; w++) {
    uint64_t steps = steps_made(w);
    board->workers[w] = (struct worker_report){steps, steps, steps, steps, steps};
  }
  board_write(&board->stage, STAGE_WORKING);
}

static int run_workload(int argc, char** argv) {
  CHECK(argc >= 4);
  map_board(argv[1]);
  board->traits = traits;
  if (strcmp(argv[2], "die") == 0) {
    die_in(strtoull(argv[3], NULL, 10));
    open_store();
    for (;;) pause();
  }

  CHECK(argc == 5 && strcmp(argv[2], "work") == 0);
  steps_wanted = strtoull(argv[3], NULL, 10);
  sync_every = strtoull(argv[4], NULL, 10);
  recover_and_report();
  pthread_t workers[WORKERS];
  for (int w = 0; w < WORKERS; w++) workers[w] = start_thread(work, w);
  for (int w = 0; w < WORKERS; w++) join_thread(workers[w]);
  audit_and_count_blocks();
  return 0;
}

#endif

/* A program that does what each line of its input says, so that a test can order the steps of a writer and of
 * its readers. It answers each line with one of its own.
 *
 * A line is an order and up to three words. After "thread", a new thread carries it out. */
#ifndef TESTS_READERS_OBEY_H
#define TESTS_READERS_OBEY_H

#include <nvthreads.h>

#include "../support/check.h"

static char order[32], name[256];
static long first, second;
static const char* answer;

/* A call's outcome, as "ok" or the name of its errno value. */
static inline void answer_if(bool has_succeeded) { answer = has_succeeded ? "ok" : strerrorname_np(errno); }

static inline void refresh(void) {
  const int result = nvrefresh();
  answer = result < 0 ? strerrorname_np(errno) : result != 0 ? "moved" : "same";
}

static const struct test_case* orders;
static size_t order_count;

static inline void* carry_out(void* unused) {
  CHECK(run_case(order, orders, order_count) == 0);
  return unused;
}

static inline int obey(const struct test_case* known, size_t count) {
  orders = known;
  order_count = count;
  for (char line[512]; fgets(line, sizeof line, stdin);) {
    const bool is_for_thread = strncmp(line, "thread ", 7) == 0;
    first = second = 0;
    CHECK(sscanf(line + (is_for_thread ? 7 : 0), "%31s %255s %ld %ld", order, name, &first, &second) >= 1);
    answer = "ok";
    is_for_thread ? join_thread(start_thread(carry_out, 0)) : (void)carry_out(NULL);
    puts(answer);
    fflush(stdout);
  }
  return 0;
}

#endif

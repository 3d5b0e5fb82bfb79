// Threads that change files of their own, and their parts of a common one, at the same time.
#include "workload.h"

enum { kSteps = 30, kThreads = 3, kPartSize = 50000 };

static pthread_barrier_t barrier;
static uint64_t states[kThreads];
static int table;

static void publish(uint64_t* state, size_t index) {
  char draft[32];
  char result[32];
  snprintf(draft, sizeof draft, "old/draft.%zu", index);
  snprintf(result, sizeof result, "result.%zu", index);
  absorb(state, result);
  put_letters(state, draft, O_EXCL, 2000);
  CHECK_OK(below(state, 4) == 0 ? unlink(draft) : rename(draft, result));
}

static void* work(void* argument) {
  uint64_t* state = argument;
  const size_t index = state - states;
  char name[32];
  snprintf(name, sizeof name, "log.%zu", index);
  const int log = must_open(name, O_WRONLY | O_CREAT | O_APPEND);
  for (int step = 1; step <= kSteps; step++) {
    pthread_barrier_wait(&barrier);
    const off_t offset = (off_t)(index * kPartSize + below(state, kPartSize - 4000));
    absorb_part(state, table, offset, 4000);
    if (below(state, 3) == 0) write_letters(state, table, offset, 4000);
    write_letters(state, log, -1, 200);
    if (below(state, 8) == 0) publish(state, index);
    pthread_barrier_wait(&barrier);
  }
  return NULL;
}

int main(int argc, char** argv) {
  CHECK_EQ(argc, 2);
  uint64_t state = strtoull(argv[1], NULL, 10);
  table = must_open("table", O_RDWR);
  CHECK_OK(pthread_barrier_init(&barrier, NULL, kThreads + 1));
  pthread_t threads[kThreads];
  for (size_t i = 0; i < kThreads; i++) CHECK_OK(pthread_create(&threads[i], NULL, work, &states[i]));
  for (uint64_t step = 1; step <= kSteps; step++) {
    reach(step);
    for (size_t i = 0; i < kThreads; i++) states[i] = mix(&state, states[i]);
    pthread_barrier_wait(&barrier);
    print_state(step, state);
    pthread_barrier_wait(&barrier);
  }
  for (size_t i = 0; i < kThreads; i++) CHECK_OK(pthread_join(threads[i], NULL));
}

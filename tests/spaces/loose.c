/* Writes outside regions, which another thread's commit takes along. Each case crashes, and checks what has
 * survived when it is run again. The threads tell each other how far they are by atomics alone. */
#include <stdatomic.h>

#include "mappings.h"

/* So few stores open no page, which would make their own thread log them. */
enum { SIZE = 1000 };
static nvpool* pool;
static long* commits;
static atomic_int stage;

static void await_stage(int wanted) {
  while (stage < wanted) sched_yield();
}

__attribute__((noreturn)) static void stay_at_next_stage(void) {
  for (stage++;;) sched_yield();
}

static void commit(void) {
  nvbegin();
  ++*commits;
  nvend();
}

static void* commit_and_crash(void* awaited_stage) {
  await_stage((int)(intptr_t)awaited_stage);
  commit();
  CHECK(nvsync() == 0 && find_mappings(WINDOW, ZONE_END, NULL, 0) == 0);
  crash();
}

static void* attach_root(size_t size) {
  CHECK(nvpool_attach(pool, NVPOOL_READ_WRITE) == 0);
  return nvpool_pointer(nvpool_root(pool, size));
}

static void open_or_create(void) {
  CHECK((pool = nvcrashed() ? nvpool_open("pool") : nvpool_create("pool", 64 * MIB)) != NULL);
}

static void a_cut_reaches_segments_that_its_thread_never_mapped(void) {
  if (!nvcrashed()) start_thread(commit_and_crash, 1);
  open_or_create();
  char* in_pool = attach_root(SIZE);
  char* in_space = petamem_malloc("block", petamem_main_init(), SIZE);
  if (nvcrashed()) {
    return CHECK(*commits == 1 && has_pattern(in_pool, SIZE, 1) && has_pattern(in_space, SIZE, 2));
  }
  CHECK(nvsync() == 0);
  fill_pattern(in_space, SIZE, 2);
  fill_pattern(in_pool, SIZE, 1);
  stay_at_next_stage();
}

static void a_root_waits_for_what_fills_it(void) {
  open_or_create();
  if (nvcrashed()) return CHECK(*commits == 1 && *(long*)attach_root(sizeof(long)) == 0);
  start_thread(commit_and_crash, 1);
  *(long*)attach_root(2 * sizeof(long)) = 1;
  stay_at_next_stage();
}

static void a_cut_falls_after_naming(void) {
  petamem_main_init();
  CHECK(nvsync() == 0);
  start_thread(commit_and_crash, 1);
  CHECK(petamem_create() >= 0);
  CHECK(petamem_malloc("a name that is too long to lie in its record, and so has a block", petamem_get_id(),
                       SIZE));
  open_or_create();
  stay_at_next_stage();
}

static long* _Atomic handed_word;

static void* write_as_holder_or_guest(void* attaches) {
  await_stage(1);
  nvbegin();
  *(attaches != NULL ? (long*)attach_root(sizeof(long)) : handed_word) = 1;
  nvend();
  CHECK(nvsync() == 0);
  crash();
}

/* The thread that has made the pool never releases. */
static void hand_over_a_new_pool(bool as_holder) {
  if (!nvcrashed()) start_thread(write_as_holder_or_guest, as_holder);
  open_or_create();
  if (nvcrashed()) return CHECK(*(long*)attach_root(sizeof(long)) == 1);
  if (!as_holder) handed_word = attach_root(sizeof(long));
  stay_at_next_stage();
}

static void a_holders_commit_keeps_a_new_pool(void) { hand_over_a_new_pool(true); }
static void a_guests_commit_keeps_a_new_pool(void) { hand_over_a_new_pool(false); }

enum { ALLOCATORS = 2, SLOTS = 24 };
struct slot {
  volatile nvpool_id in_pool;
  char* volatile in_space;
};
static atomic_long rounds;

static size_t size_for(size_t slot) { return slot % 8 == 0 ? 70 * KIB : 16 + slot * slot * 8; }

/* A block that was free, or was handed out twice, would be refused or lack its pattern. */
static void empty(struct slot* slot, size_t number) {
  const struct slot old = *slot;
  slot->in_pool = NVPOOL_NULL;
  slot->in_space = NULL;
  if (old.in_pool != NVPOOL_NULL)
    CHECK(has_pattern(nvpool_pointer(old.in_pool), 16, number) && nvpool_free(old.in_pool) == 0);
  if (old.in_space != NULL)
    CHECK(has_pattern(old.in_space, 16, number) && petamem_free(NULL, old.in_space) == 0);
}

static void fill(struct slot* slot, size_t number) {
  const nvpool_id in_pool = nvpool_alloc(pool, size_for(number));
  char* in_space = petamem_malloc(NULL, petamem_get_id(), size_for(number));
  CHECK(in_pool != NVPOOL_NULL && in_space != NULL);
  fill_pattern(nvpool_pointer(in_pool), 16, number);
  fill_pattern(in_space, 16, number);
  atomic_signal_fence(memory_order_seq_cst);
  slot->in_pool = in_pool;
  slot->in_space = in_space;
}

static void* allocate_for_ever(void* first) {
  struct slot* slots = attach_root(SLOTS * sizeof *slots);
  for (uint64_t round = getpid();; round++, rounds++) {
    const size_t number = scramble(round) % (SLOTS / ALLOCATORS) * ALLOCATORS + (uintptr_t)first;
    slots[number].in_pool != NVPOOL_NULL ? empty(&slots[number], number) : fill(&slots[number], number);
  }
  return NULL;
}

/* This one crashes every time. */
static void cuts_among_allocations(void) {
  open_or_create();
  CHECK(petamem_main_init() == 0);
  struct slot* slots = attach_root(SLOTS * sizeof *slots);
  for (size_t number = 0; number < SLOTS; number++) empty(&slots[number], number);
  CHECK(nvsync() == 0);
  for (uintptr_t first = 0; first < ALLOCATORS; first++) start_thread(allocate_for_ever, first);
  while (rounds < 1000) commit();
  CHECK(nvsync() == 0);
  crash();
}

int main(int argc, char** argv) {
  static const struct test_case cases[] = {CASE(a_cut_reaches_segments_that_its_thread_never_mapped),
                                           CASE(a_root_waits_for_what_fills_it),
                                           CASE(a_holders_commit_keeps_a_new_pool),
                                           CASE(a_guests_commit_keeps_a_new_pool),
                                           CASE(cuts_among_allocations),
                                           CASE(a_cut_falls_after_naming)};
  commits = nvmalloc(sizeof *commits, "commits");
  return run_case(argc > 1 ? argv[1] : NULL, cases, COUNT(cases));
}

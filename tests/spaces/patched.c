/* A site that allowed stores have patched takes no fault, and must still obey every switch and detach. */
#include "mappings.h"

enum { WORDS = 8 };
static nvpool* pool;
static struct agent guest;

/* A bit for each word that has the mark. The words share a line, which a thread notes by its address. */
static unsigned marks_in(const long* words) {
  unsigned marks = 0;
  for (int i = 0; i < WORDS; i++) {
    CHECK(words[i] == 0 || words[i] == MARK);
    marks |= (words[i] != 0) << i;
  }
  return marks;
}

static long* words_in(int space) { return petamem_malloc("words", space, WORDS * sizeof(long)); }

static void expect_marks(int space, unsigned marks) {
  go_to(space);
  CHECK(marks_in(words_in(space)) == marks);
}

static void mark_in_turn(long* words) {
  go_to(1);
  mark_and_patch(&words[0]);
  go_to(2);
  write_mark(&words[1]);
  go_to(1);
  write_mark(&words[2]);
}

static void* mark_loosely(void* words) {
  mark_in_turn(words);
  return NULL;
}

static void a_store_follows_a_switch(void) {
  const bool is_stored = petamem_crashed();
  CHECK(petamem_main_init() == 0);
  if (!is_stored) {
    CHECK(petamem_create() == 1);
    CHECK(petamem_create() == 2);
    long* words = words_in(1);
    CHECK(words_in(2) == words);
    nvbegin();
    mark_in_turn(words);
    nvend();
    join_thread(start_thread(mark_loosely, (uintptr_t)(words + 4)));
    CHECK(petamem_persist() == 0);
  }
  expect_marks(1, 0x55);
  expect_marks(2, 0x22);
  if (!is_stored) crash();
}

static void a_store_misses_a_space_that_was_left_or_killed(void) {
  const int home = petamem_main_init();
  const int doomed = petamem_create();
  go_to(doomed);
  long* words = mark_and_patch(words_in(doomed));
  go_to(home);
  CHECK(petamem_persist() == 0 && petamem_kill(doomed) == 0);
  const int next = petamem_create();
  CHECK(words_in(next) == words);
  go_to(next);
  write_mark(&words[1]);
  expect_marks(next, 2);
  CHECK(petamem_main_finalize() == 0);
  expect_denied_mark(&words[1]);
}

static long* attach_words(int mode) {
  CHECK(nvpool_attach(pool, mode) == 0);
  return nvpool_pointer(nvpool_root(pool, WORDS * sizeof(long)));
}

static long* create_and_attach(void) {
  CHECK((pool = nvpool_create("pool", MIB)) != NULL);
  return attach_words(NVPOOL_READ_WRITE);
}

static void detach(void) { CHECK(nvpool_detach(pool) == 0); }

static void expect_marks_in_pool(unsigned marks) {
  CHECK(marks_in(attach_words(NVPOOL_READ_ONLY)) == marks);
  detach();
}

static void a_store_misses_a_detached_pool(void) {
  long* words = mark_and_patch(create_and_attach());
  detach();
  expect_denied_mark(&words[1]);
  expect_marks_in_pool(1);
}

static void a_store_misses_a_read_only_pool(void) {
  mark_and_patch(create_and_attach());
  detach();
  long* words = attach_words(NVPOOL_READ_ONLY);
  expect_denied_mark(&words[1]);
  /* The pool stays where it is. */
  CHECK(attach_words(NVPOOL_READ_WRITE) == words);
  mark_and_patch(&words[2]);
  detach();
  expect_denied_mark(&words[3]);
  CHECK(marks_in(words) == 5);
}

static void a_store_misses_a_pool_whose_exposure_has_ended(void) {
  long* before = mark_and_patch(create_and_attach());
  CHECK(nvpool_bound(pool, 1e-6) == 0);
  while (nvpool_safepoint(pool) == 0) usleep(10);
  expect_denied_mark(&before[1]);
  long* now = nvpool_pointer(nvpool_root(pool, WORDS * sizeof(long)));
  write_mark(&now[2]);
  CHECK(marks_in(now) == 5);
}

static void* attach_to_read(void* unused) {
  (void)unused;
  return attach_words(NVPOOL_READ_ONLY);
}

static void a_guests_store_misses_the_pool_once_its_writers_have_left(void) {
  static struct agent reader;
  start_thread(serve_as_agent, (uintptr_t)new_agent(&guest));
  start_thread(serve_as_agent, (uintptr_t)new_agent(&reader));
  long* words = ask(&guest, mark_and_patch, create_and_attach());
  detach();
  ask(&guest, expect_denied_mark, &words[1]);

  words = attach_words(NVPOOL_READ_WRITE);
  CHECK(ask(&reader, attach_to_read, NULL) == words);
  ask(&guest, mark_and_patch, &words[2]);
  detach();
  ask(&guest, expect_denied_mark, &words[3]);
  CHECK(marks_in(words) == 5);
}

static void a_store_misses_a_destroyed_pool(void) {
  start_thread(serve_as_agent, (uintptr_t)new_agent(&guest));
  long* words = mark_and_patch(create_and_attach());
  ask(&guest, mark_and_patch, &words[1]);
  detach();
  CHECK(nvpool_close(pool) == 0 && nvsync() == 0 && nvpool_destroy("pool") == 0);
  expect_denied_mark(&words[2]);
  ask(&guest, expect_denied_mark, &words[3]);
  /* It gets the extents of the old one. */
  words = create_and_attach();
  ask(&guest, mark_and_patch, &words[4]);
  CHECK(marks_in(words) == 0x10);
}

int main(int argc, char** argv) {
  static const struct test_case cases[] = {CASE(a_store_follows_a_switch),
                                           CASE(a_store_misses_a_space_that_was_left_or_killed),
                                           CASE(a_store_misses_a_detached_pool),
                                           CASE(a_store_misses_a_read_only_pool),
                                           CASE(a_store_misses_a_pool_whose_exposure_has_ended),
                                           CASE(a_guests_store_misses_the_pool_once_its_writers_have_left),
                                           CASE(a_store_misses_a_destroyed_pool)};
  return run_case(argc > 1 ? argv[1] : NULL, cases, COUNT(cases));
}

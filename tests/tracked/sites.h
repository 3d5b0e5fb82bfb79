/* Stores at known addresses, and the frame of a program that tries something at a patched site. Whatever a
 * case leaves in `words` must be recovered after a kill. */
#ifndef TESTS_TRACKED_SITES_H
#define TESTS_TRACKED_SITES_H

#include "replay.h"

#ifdef __cplusplus
extern "C" {
#endif

/* Stores at least the low half of `value`, and returns 1. */
typedef int store_function(uint64_t* word, uint64_t value);
/* The first has a store that is longer than a jump. The second has one of two bytes, then a nop, then an
 * addition of 1 to its result, in two bytes. */
store_function store_long, store_short;
extern uint8_t long_site[], short_site[], short_site_addition[];
/* Calls store_long() with the trap flag set. */
store_function step_through_store;
/* Two stores in a row. The first has four bytes, so its patch borrows one from the second. */
void store_pair(uint64_t* first, uint64_t* second, uint64_t value);
extern uint8_t second_of_pair[];
/* Divides by zero, which the store of the result reports if that is not masked. */
void store_x87_badly(uint64_t* word);
extern uint8_t x87_site[];
/* `word` is relative to the base of gs. */
store_function store_through_gs;
/* Writes value, getppid(), value and getppid() to four words, right beside the system calls. */
store_function store_around_call;

/* Until *stop, adds 1 to one of the COUNTED words after the first, and then to the first. Returns how often,
 * which it counts in rax. Meanwhile is_counting is 1, and rbx, rcx and r8 to r11 equal rsp. The additions
 * keep the carry clear. */
uint64_t count_until(uint64_t* words, const volatile int* stop);
extern __thread volatile int is_counting;
extern uint8_t counting_begins[], counting_between[], counting_ahead[], counting_ends[];

/* As mempcpy(), in one instruction. Meanwhile is_counting is 1, and r8 and r9 hold the two ends. */
uint8_t* copy_string(uint8_t* target, const uint8_t* source, size_t size);
extern uint8_t string_site[], string_copied[];

#ifdef __cplusplus
}
#endif

enum { COUNTED = 1 << 15, WORDS = 1 << 17, JUMP = 0xe9 };

static uint64_t* words;

/* Where pages are asked for, a site is still patched if another thread has its page open. */
static inline bool suits_settings(bool has_patch) {
  return has_setting("NVTHREADS_STORES", "pages") || has_patch != has_setting("NVTHREADS_PATCH", "0");
}

static inline bool is_patched(const void* site) { return *(const volatile uint8_t*)site == JUMP; }

/* Scattered, in the second half, and with room for a few more behind it. None comes twice in 8,192. */
static inline uint64_t* fresh_word(void) {
  static uint64_t taken;
  return &words[WORDS / 2 + __atomic_fetch_add(&taken, 1, __ATOMIC_RELAXED) * 2731 % 8192 * 8];
}

static inline uint32_t value_for(const uint64_t* word) { return (uint32_t)scramble((uintptr_t)word) | 1; }

/* Enough scattered stores to have a site patched. Each must land `offset` words on. Some are taken back. */
static inline void exercise_at(store_function* store, size_t offset) {
  for (int i = 0; i < 24; i++) {
    uint64_t* word = fresh_word();
    const bool aborts = i % 4 == 3;
    nvbegin();
    CHECK(store(word, value_for(word)) == 1 && word[offset] == value_for(word));
    aborts ? nvabort() : nvend();
    CHECK(word[offset] == (aborts ? 0 : value_for(word)));
  }
}

static inline void exercise(store_function* store) { exercise_at(store, 0); }

/* The short site may lack room for its stub, which depends on where the program was loaded. */
static inline void patch_sites(void) {
  exercise(store_long);
  exercise(store_short);
  CHECK(suits_settings(is_patched(long_site)));
}

static inline int run_and_crash(const char* name, const struct test_case* cases, size_t count) {
  const size_t size = WORDS * sizeof *words;
  uint8_t* pages = open_pages(size);
  if (is_second_run()) return first_wrong_byte(pages, size) == size ? 0 : CHECK_FAILED;
  words = (uint64_t*)pages;
  if (run_case(name, cases, count) != 0) return CHECK_FAILED;
  crash_expecting(pages, size);
}

#endif

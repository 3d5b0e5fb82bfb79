/* Goes through a large stored object in various orders, some of which the library reads ahead of. */
#include <nvthreads.h>

#include "../support/check.h"

#define SIZE (48 * MIB)
#define PAGES (SIZE / PAGE)
#define PAGE_WORDS (PAGE / sizeof(uint64_t))

static uint64_t* words;

/* One stretch is mostly zeros, and is loaded page by page. */
static bool has_data(size_t page) { return page / 1024 != 3 || page % 16 == 0; }

static uint64_t word_at(size_t index, uint64_t round) {
  return has_data(index / PAGE_WORDS) ? scramble(index) + (index % (64 * PAGE_WORDS) == 0 ? round : 0) : 0;
}

static void check_page(size_t page, uint64_t round) {
  for (size_t i = page * PAGE_WORDS; i < (page + 1) * PAGE_WORDS; i++) CHECK(words[i] == word_at(i, round));
}

static void check_pages(size_t first, size_t end, uint64_t round) {
  for (size_t page = first; page < end; page++) check_page(page, round);
}

/* By this process and its flusher. */
static size_t bytes_read(void) {
  FILE* file = fopen("/proc/self/io", "re");
  char line[64];
  CHECK(file && fgets(line, sizeof line, file) && fclose(file) == 0);
  return strtoul(line + strlen("rchar:"), NULL, 10);
}

static void fill(void) {
  for (size_t i = 0; i < PAGES * PAGE_WORDS; i++)
    if (has_data(i / PAGE_WORDS)) words[i] = word_at(i, 0);
}

static void forwards(void) { check_pages(0, PAGES, 0); }

static void backwards(void) {
  for (size_t page = PAGES; page-- > 0;) check_page(page, 0);
}

static void* check_in_thread(void* unused) {
  forwards();
  return unused;
}

static void in_threads(void) {
  const pthread_t threads[] = {start_thread(check_in_thread, 0), start_thread(check_in_thread, 0)};
  backwards();
  for (size_t i = 0; i < COUNT(threads); i++) join_thread(threads[i]);
}

static void change_on_the_way(void) {
  for (size_t page = 0; page < PAGES; page += 64) {
    nvbegin();
    words[page * PAGE_WORDS]++;
    nvend();
  }
}

static void find_changes(void) { check_pages(0, PAGES, 1); }

static void here_and_there(void) {
  for (size_t page = 0; page < PAGES; page += PAGES / 4) check_page(page, 0);
  CHECK(bytes_read() < 4 * MIB);
}

/* Waits until more has been read than the program touches. */
static void first_half(void) {
  check_pages(0, PAGES / 2, 0);
  while (bytes_read() < 32 * MIB) usleep(1000);
  CHECK(bytes_read() < 44 * MIB);
}

int main(int argc, char** argv) {
  static const struct test_case cases[] = {CASE(fill),           CASE(forwards),          CASE(backwards),
                                           CASE(in_threads),     CASE(change_on_the_way), CASE(find_changes),
                                           CASE(here_and_there), CASE(first_half)};
  CHECK((words = nvmalloc(SIZE, "words")));
  return run_case(argc > 1 ? argv[1] : NULL, cases, COUNT(cases));
}

/* Stray writes that production checks must stop:  stray WHERE BUG SIZE
 *
 * The first run on a store makes a good commit, and then commits the bug along with a change to the victim.
 * The second checks that the store has the good state. */
#ifndef TESTS_HEAP_STRAY_H
#define TESTS_HEAP_STRAY_H

#include <nvthreads.h>

#include "../support/check.h"

/* The program that includes this says how it gets memory. */
static void open_place(void);
static char* allocate(size_t size, const char* name);
static void release(char* object);

static const char* where;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

static bool is_in(const char* place) { return strcmp(where, place) == 0; }

static void poke(void* place, char value) { *(volatile char*)place = value; }

static char *victim, *other;
static size_t size;

static void overrun(void) { poke(victim + size, 0); }
static void long_overrun(void) { memset(victim, 7, size + 300); }
static void underrun(void) { poke(other - 1, 'x'); }
static void overrun_then_free(void) { poke(other + size, 0), release(other); }
static void declared_overrun(void) { nvwrite(victim + size - 2, "four", 4); }
static void use_after_free(void) { release(other), poke(other + size / 2, 1); }
static void declared_use_after_free(void) { release(other), nvwrite(other, "x", 1); }
static void wild(void) { poke(other + 3 * MIB, 1); }
static void clear_a_mark(void) { poke((char*)((uintptr_t)other & ~(64 * KIB - 1)) + 1, 0); }
static void scribble_on_marks(void) { poke((char*)((uintptr_t)victim & ~(64 * KIB - 1)) + 9, 'x'); }
static void scribble_on_spans(void) { poke((char*)0x300000000000 + 80, 'x'); }
static void scribble_on_names(void) { poke((char*)0x300008000000 + 5, 'x'); }
static void scribble_on_the_arena(void) { poke((char*)((uintptr_t)victim & ~(1024 * GIB - 1)) + 8, 'x'); }

static void double_free(void) { release(other), release(other); }
static void interior_free(void) { release(other + 16); }

static void write_to_mapping_of(const char* name) {
  FILE* maps = fopen("/proc/thread-self/maps", "r");
  char line[512];
  do {
    CHECK(fgets(line, sizeof line, maps) != NULL);
  } while (!strstr(line, name) || !strstr(line, " rw-s 00000000 "));
  printf("%.12s\n", line);
  fflush(stdout);
  poke((char*)strtoul(line, NULL, 16), 'x');
}
static void hit_the_log(void) { write_to_mapping_of("/log"); }
static void hit_the_working_copy(void) { write_to_mapping_of("working-copy"); }

/* All that is allowed comes as close as it can. */
static void no_bug(void) {
  /* Slabs come to be made of this. */
  release(memset(allocate(MIB / 2, NULL), 0xff, MIB / 2));
  /* Slabs are emptied, and serve another size. */
  for (size_t each = 10000; each > 9; each /= 3) {
    char* blocks[20];
    for (size_t i = 0; i < COUNT(blocks); i++) blocks[i] = allocate(each, NULL);
    for (size_t i = 0; i < COUNT(blocks); i++) release(blocks[i]);
  }
  for (size_t round = 0, each = 1; round < 60; round++, each = each * 5 / 4 + 1 + scramble(round) % 3) {
    char* block = allocate(each, NULL);
    CHECK(block != NULL && is_zero(block, each));
    memset(block, 0xff, each);
    if (round % 2 == 0)
      CHECK(pthread_mutex_unlock(&lock) == 0 && nvsync() == 0 && pthread_mutex_lock(&lock) == 0);
    for (size_t step = 1; is_in("heap") && step < 40; step += 13) {
      block = nvrealloc(block, each + step);
      CHECK(is_zero(block + each, step));
      memset(block + each, 0xff, step);
      block = nvrealloc(block, each);
    }
    nvwrite(block + each - 1, "x", 1);
    if (round % 3 != 0) release(block);
  }
}

int main(int argc, char** argv) {
  static const struct test_case cases[] = {CASE(overrun),
                                           CASE(long_overrun),
                                           CASE(underrun),
                                           CASE(overrun_then_free),
                                           CASE(declared_overrun),
                                           CASE(use_after_free),
                                           CASE(declared_use_after_free),
                                           CASE(wild),
                                           CASE(clear_a_mark),
                                           CASE(scribble_on_marks),
                                           CASE(scribble_on_spans),
                                           CASE(scribble_on_names),
                                           CASE(scribble_on_the_arena),
                                           CASE(double_free),
                                           CASE(interior_free),
                                           CASE(hit_the_log),
                                           CASE(hit_the_working_copy),
                                           CASE(no_bug)};
  CHECK(argc == 4);
  where = argv[1];
  size = strtoul(argv[3], NULL, 10);
  open_place();
  victim = allocate(size, "victim");
  if (nvcrashed()) return has_pattern(victim, size, 1) ? 0 : CHECK_FAILED;
  fill_pattern(victim, size, 1);
  fill_pattern(other = allocate(size, NULL), size, 2);
  CHECK(nvsync() == 0 && pthread_mutex_lock(&lock) == 0);
  *victim = 0;
  CHECK(run_case(argv[2], cases, COUNT(cases)) == 0 && pthread_mutex_unlock(&lock) == 0 && nvsync() == 0);
  return 0;
}

#endif

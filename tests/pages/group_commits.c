/* Cases for shared pages with named memory. */
#include <nvthreads.h>
#include <sys/mman.h>

#include "../support/check.h"

#define HUGE_PAGE (2 * MIB)

static uint8_t* allocate_aligned(size_t size) {
  uint8_t* block = nvmalloc(size + HUGE_PAGE, "memory");
  CHECK(block);
  return block + -(uintptr_t)block % HUGE_PAGE;
}

static size_t count_resident(void* memory, size_t size) {
  size_t count = 0;
  for (size_t offset = 0; offset < size; offset += PAGE) {
    unsigned char state = 0;
    CHECK(mincore((char*)memory + offset, PAGE, &state) == 0);
    count += state & 1;
  }
  return count;
}

/* The first page of each huge one is where a fill would go on. */
static void strides_after_a_fill(void) {
  uint8_t* memory = allocate_aligned(72 * MIB);
  memset(memory, 1, 8 * MIB);
  for (size_t offset = 8 * MIB; offset < 72 * MIB; offset += HUGE_PAGE) memory[offset] = 1;
  CHECK(nvsync() == 0);
  for (size_t offset = 8 * MIB; offset < 72 * MIB; offset += HUGE_PAGE) memory[offset] = 2;
  CHECK(count_resident(memory + 8 * MIB, 64 * MIB) < 2 * HUGE_PAGE / PAGE);
}

static void fills_again_and_again(void) {
  uint8_t* memory = allocate_aligned(16 * MIB);
  for (int round = 1; round <= 8; round++) {
    memset(memory, round, 16 * MIB);
    CHECK(nvsync() == 0);
  }
}

/* Each round leaves other parts zero. */
static uint8_t value_of(uint64_t round, size_t part) {
  const uint64_t random = scramble(round << 32 | part);
  return random % 3 == 0 || round == 0 ? 0 : random >> 8 | 1;
}

/* Going downwards, it overwrites chunks that the commit has yet to read. Each wait is for a commit that began
 * while it was writing. */
enum { PART = 32 * 1024, PARTS = 512 };
static uint64_t* rounds;
static uint8_t* parts;

static void* overwrite_for_ever(void* unused) {
  for (;;) {
    nvbegin();
    ++*rounds;
    for (size_t part = PARTS; part-- > 0;) memset(parts + part * PART, value_of(*rounds, part), PART);
    nvend();
  }
  return unused;
}

static void overwrites_during_commits(void) {
  rounds = nvmalloc(sizeof *rounds, "rounds");
  parts = allocate_aligned((size_t)PARTS * PART);
  for (size_t i = 0; i < (size_t)PARTS * PART; i++) CHECK(parts[i] == value_of(*rounds, i / PART));
  if (nvcrashed()) return;
  start_thread(overwrite_for_ever, 0);
  for (int commits = 0; commits < 4;) commits += *(volatile uint64_t*)rounds != 0 && nvsync() == 0;
  crash();
}

int main(int argc, char** argv) {
  static const struct test_case cases[] = {
      CASE(strides_after_a_fill),
      CASE(fills_again_and_again),
      CASE(overwrites_during_commits),
  };
  return run_case(argc > 1 ? argv[1] : NULL, cases, COUNT(cases));
}

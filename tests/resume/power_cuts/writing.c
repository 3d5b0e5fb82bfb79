// Changes what files hold, and leaves their names alone once it has made them.
#include <sys/uio.h>

#include "workload.h"

enum { kSteps = 60, kTableSize = 200000, kWords = 16384 };

static uint64_t state;

static void change_table(int table) {
  absorb_part(&state, table, (off_t)below(&state, kTableSize), 9000);
  const off_t offset = (off_t)below(&state, kTableSize);
  switch (below(&state, 12)) {
    case 0: return CHECK_OK(ftruncate(table, kTableSize / 2 + offset / 2));
    case 1: return CHECK_OK(fallocate(table, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, offset, 6000));
    case 2: return CHECK_OK(fallocate(table, 0, offset, 20000));
    case 3: return CHECK_EQ(pwritev(table, &(struct iovec){&state, sizeof state}, 1, offset), sizeof state);
    case 4: return CHECK_OK(fdatasync(table));
    default: return write_letters(&state, table, offset, 5000);
  }
}

static void copy_some(int from, int to) {
  off_t offset = (off_t)below(&state, kTableSize / 4);
  CHECK(copy_file_range(from, &offset, to, NULL, 700, 0) >= 0);
}

int main(int argc, char** argv) {
  CHECK_EQ(argc, 2);
  state = strtoull(argv[1], NULL, 10);
  uint64_t* memory = calloc(kWords, sizeof *memory);
  CHECK(memory != NULL);
  absorb(&state, "input");
  const int table = must_open("table", O_RDWR);
  const int often = must_open("often", O_WRONLY | O_CREAT | O_APPEND);
  const int copies = must_open("old/copies", O_WRONLY | O_CREAT | O_TRUNC);

  for (uint64_t step = 1; step <= kSteps; step++) {
    reach(step);
    uint64_t* word = &memory[below(&state, kWords)];
    *word = mix(&state, *word);
    for (int i = 0; i < 3; i++) write_letters(&state, often, -1, 300);
    if (below(&state, 2) == 0) change_table(table);
    if (below(&state, 8) == 0) copy_some(table, copies);
    if (step % 14 == 0) put_letters(&state, "old/seldom", O_APPEND, 100);
    if (below(&state, 8) == 0) {
      absorb(&state, "summary");
      put_letters(&state, "summary", O_TRUNC, 6000);
    }
    print_state(step, state);
  }
  for (size_t i = 0; i < kWords; i++) mix(&state, memory[i]);
  absorb(&state, "often");
  print_state(0, state);
  free(memory);
}

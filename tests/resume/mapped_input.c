// Maps the file "input" as its argument says, reads all of it, and writes little or nothing. Each word of the
// file holds its own index.
#include <stdint.h>
#include <sys/mman.h>

#include "job.h"

enum { kWords = 4 << 20, kSize = kWords * sizeof(uint64_t), kPieces = 64, kStride = kWords / 64 };

// The loader writes its first page, and only that.
static volatile struct {
  const char* name;
  uint64_t words[kWords / 4];
} table = {"table", {[0 ... kWords / 4 - 1] = 7}};

static uint64_t* pieces[kPieces];

static volatile uint64_t* word_at(size_t index) {
  return &pieces[index / (kWords / kPieces)][index % (kWords / kPieces)];
}

static void map_input(int access, int protection, int flags, int count) {
  const int file = open("input", access);
  for (int i = 0; i < kPieces; i++) {
    const int is_first = i % (kPieces / count) == 0;
    pieces[i] = is_first ? mmap(NULL, kSize / count, protection, flags, file, i * (kSize / kPieces))
                         : pieces[i - 1] + kWords / kPieces;
    CHECK(pieces[i] != MAP_FAILED);
  }
  CHECK_OK(close(file));
}

static void add_to_some(void) {
  for (size_t i = 0; i < kWords; i += kStride) ++*word_at(i);
}

static void expect_added(uint64_t amount) {
  for (size_t i = 0; i < kWords; i++) CHECK(*word_at(i) == i + (i % kStride == 0 ? amount : 0));
}

static void* change_table(void* unused) {
  for (size_t i = 0; i < kWords / 4; i++) CHECK(table.words[i] == 7);
  table.words[kWords / 8] = 8;
  return unused;
}

int main(int argc, char** argv) {
  CHECK_EQ(argc, 2);
  const bool is_shared = strcmp(argv[1], "shared") == 0;
  const bool is_unwritten = is_shared || strcmp(argv[1], "unwritten") == 0;
  if (is_shared) map_input(O_RDWR, PROT_READ, MAP_SHARED, 1);
  if (!is_shared)
    map_input(O_RDONLY, PROT_READ | PROT_WRITE, MAP_PRIVATE, strcmp(argv[1], "pieces") == 0 ? kPieces : 1);
  if (!is_unwritten) add_to_some();
  expect_added(is_unwritten ? 0 : 1);
  run_in_thread(change_table, NULL);
  stop_and_resume();

  CHECK(strcmp(table.name, "table") == 0 && table.words[kWords / 8]++ == 8 &&
        table.words[kWords / 16]++ == 7);
  if (is_shared) CHECK_OK(mprotect(pieces[0], kSize, PROT_READ | PROT_WRITE));
  add_to_some();
  die_once();
  expect_added(is_unwritten ? 1 : 2);
  if (!is_shared) return 0;

  // The commit finds it read-only again.
  CHECK_OK(mprotect(pieces[0], kSize, PROT_READ) | unlink("spared"));
  stop_and_resume();
  CHECK_OK(mprotect(pieces[0], kSize, PROT_READ | PROT_WRITE));
  add_to_some();
  die_once();
  expect_added(2);
}

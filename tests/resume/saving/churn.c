// Two threads keep changing their halves of some memory, and checking them against running sums. So a commit
// that has any page from another moment ends the job that resumes from it.
//
//   churn MIB mixed|sweeps
//
// It ends at a check once the file "enough" exists, and tells of each check on its standard error.
#include <stdint.h>
#include <sys/mman.h>

#include "../job.h"

enum { kPageWords = 512, kThreads = 2 };

static uint64_t* memory;
static size_t pages;  // Of each thread.
static bool only_sweeps;

static uint64_t next_random(uint64_t* state) {
  *state = *state * 6364136223846793005 + 1442695040888963407;
  return *state >> 24;
}

static void* churn(void* index) {
  volatile uint64_t* words = memory + (uintptr_t)index * pages * kPageWords;
  uint64_t random = (uintptr_t)index;
  uint64_t sum = 0;
  for (size_t page = 0; page < pages; page++) words[page * kPageWords + 1] = 1;
  do {
    enum { kSweep, kHotPart, kScatter, kDiscard, kRest, kManners };
    const uint64_t manner = only_sweeps ? kSweep : next_random(&random) % kManners;
    for (size_t step = 0; manner <= kScatter && step < (manner == kScatter ? pages / 16 : 4 * pages);
         step++) {
      const size_t page =
          manner == kScatter ? next_random(&random) % pages : step % (manner == kSweep ? pages : pages / 20);
      words[page * kPageWords] += step;
      sum += step;
    }
    if (manner == kDiscard) {
      const size_t count = 1 + next_random(&random) % 200;
      const size_t first = next_random(&random) % (pages - count);
      for (size_t page = first; page < first + count; page++) sum -= words[page * kPageWords];
      CHECK_OK(madvise((void*)&words[first * kPageWords], count * kPageWords * sizeof *words, MADV_DONTNEED));
    }
    if (manner != kSweep) usleep(next_random(&random) % (manner == kRest ? 100000 : 20000));
    uint64_t found = 0;
    for (size_t page = 0; page < pages; page++) found += words[page * kPageWords];
    CHECK_EQ(found, sum);
    write_text(STDERR_FILENO, index == NULL ? "a" : "b");
  } while (access("enough", F_OK) != 0);
  return NULL;
}

int main(int argc, char** argv) {
  CHECK(argc == 3);
  const size_t size = strtoul(argv[1], NULL, 10) << 20;
  only_sweeps = strcmp(argv[2], "sweeps") == 0;
  pages = size / kThreads / kPageWords / sizeof *memory;
  memory = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  CHECK(memory != MAP_FAILED);
  run_in_threads(kThreads, churn);
}

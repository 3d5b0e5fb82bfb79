// Memory gets the huge pages that it would have natively, in every thread and after a resume, and no more.
// The test's time runs out if they never come. Its status is 77 where the machine has none to give.
#include <sys/mman.h>

#include "../conformance/common/servant.h"
#include "job.h"

enum { kPage = 4096, kHuge = 2 << 20, kCount = 20, kSize = kCount * kHuge, kCollapse = 25, kSkipped = 77 };

static volatile char *advised, *sparse, *refused;

// With gaps around it, so that it has its own lines in smaps.
static volatile char* map_aligned(int advice, int file) {
  char* room = mmap(NULL, kSize + 2 * kHuge, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  char* memory = mmap(room + kHuge - (size_t)room % kHuge, kSize, PROT_READ | PROT_WRITE,
                      MAP_FIXED | (file < 0 ? MAP_PRIVATE | MAP_ANONYMOUS : MAP_SHARED), file, 0);
  CHECK(room != MAP_FAILED && memory != MAP_FAILED);
  if (madvise(memory, kSize, advice) != 0) exit(kSkipped);
  return memory;
}

static void skip_without_huge_pages(void) {
  char text[64] = "";
  const int setting = open("/sys/kernel/mm/transparent_hugepage/enabled", O_RDONLY);
  const int file = memfd_create("probe", 0);
  CHECK_OK(ftruncate(file, kSize));
  char* probe = (char*)map_aligned(MADV_HUGEPAGE, file);
  *probe = 1;
  if (read(setting, text, sizeof text - 1) <= 0 || strstr(text, "[never]") != NULL ||
      madvise(probe, kHuge, kCollapse) != 0)
    exit(kSkipped);
  CHECK_OK(munmap(probe, kSize) | close(file) | close(setting));
}

// How many the calling thread has mapped whole.
static long huge_pages_in(const volatile char* memory) {
  FILE* maps = fopen("/proc/thread-self/smaps", "r");
  CHECK(maps != NULL);
  char line[4352];
  long total = 0, size = 0;
  for (bool is_inside = false; fgets(line, sizeof line, maps) != NULL;) {
    size_t begin = 0, end = 0;
    if (sscanf(line, "%zx-%zx ", &begin, &end) == 2) is_inside = begin - (size_t)memory < kSize;
    if (is_inside && sscanf(line, "ShmemPmdMapped: %ld", &size) == 1) total += size;
  }
  CHECK_OK(fclose(maps));
  return total / (kHuge >> 10);
}

static long small_pages_in(const volatile char* memory) {
  unsigned char resident[kSize / kPage];
  CHECK_OK(mincore((void*)memory, kSize, resident));
  long total = 0;
  for (size_t i = 0; i < sizeof resident; i++) total += resident[i] & 1;
  return total;
}

static char round_number;

// Only the first small page of each huge one is touched, and most others hold zeros.
static void* await_huge_pages(void* unused) {
  do {
    usleep(1000);
    for (size_t i = 0; i < kSize; i += kHuge) CHECK(advised[i] == round_number);
  } while (huge_pages_in(advised) != kCount);
  return unused;
}

static void* write_all(void* unused) {
  round_number++;
  for (size_t i = 0; i < kSize; i += kHuge) advised[i]++;
  return unused;
}

// Each commit writes the status at least once. The job must not read it, which would make it an input.
static void await_commits(void) {
  long seen = 0;
  for (int changes = 0; changes < 6; usleep(1000)) {
    struct stat status;
    CHECK_OK(stat("store/job.status", &status));
    changes += status.st_mtim.tv_nsec != seen;
    seen = status.st_mtim.tv_nsec;
  }
}

static void fill(volatile char* memory, size_t step) {
  for (size_t i = 0; i < kSize; i += step)
    memory[i] = (char)(i % kHuge == 0 ? round_number : i % kHuge == kPage);
}

int main(void) {
  skip_without_huge_pages();
  start_servant();
  sparse = map_aligned(MADV_HUGEPAGE, -1);
  refused = map_aligned(MADV_NOHUGEPAGE, -1);
  advised = map_aligned(MADV_NOHUGEPAGE, -1);
  fill(sparse, 2 * kPage);
  fill(refused, kPage);
  fill(advised, kPage);
  // By then its small pages are being watched for writes.
  await_commits();
  CHECK_OK(madvise((void*)advised, kSize, MADV_HUGEPAGE));
  run_everywhere(await_huge_pages);
  for (int i = 0; i < 2; i++) {
    await_commits();
    run_in_servant(write_all);
    run_everywhere(await_huge_pages);
  }
  CHECK(huge_pages_in(refused) == 0 && small_pages_in(sparse) == kSize / kPage / 2);
  await_commits();
  run_in_servant(write_all);
  stop_and_resume();

  run_everywhere(await_huge_pages);
  for (size_t i = 0; i < kSize; i += kHuge) CHECK(advised[i + kPage] == 1);
  await_commits();
  write_all(NULL);
  // What is given back stays so, in the next run too, and is huge again once it is full.
  CHECK_OK(madvise((void*)(advised + kHuge / 2), kHuge / 2, MADV_DONTNEED));
  stop_and_resume();

  while (huge_pages_in(advised) != kCount - 1) {
    for (size_t i = 0; i < kSize; i += kHuge) CHECK(advised[i] == round_number);
  }
  CHECK(small_pages_in(advised) <= kSize / kPage - kHuge / kPage / 2);
  fill(advised, kPage);
  run_everywhere(await_huge_pages);
}

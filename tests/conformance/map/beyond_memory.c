// Requests far beyond memory and swap fail as the kernel's rule for overcommitting says, and the program goes
// on.
#include <sys/mman.h>
#include <sys/sysinfo.h>

#include "../common/check.h"
#include "../common/heap.h"
#include "../common/mappings.h"
#include "../common/threading.h"

enum { kWritable = PROT_READ | PROT_WRITE, kAnonymous = MAP_PRIVATE | MAP_ANONYMOUS };
static size_t size;

static void report(const char* what, bool succeeded) {
  CHECK(succeeded || errno == ENOMEM);
  printf("%s %s\n", what, succeeded ? "succeeds" : "fails");
}

static void report_mapping(const char* what, void* mapping) {
  report(what, mapping != MAP_FAILED);
  if (mapping != MAP_FAILED) CHECK_OK(munmap(mapping, size));
}

static void report_block(const char* what, void* volatile block) {
  report(what, block != NULL);
  free(block);
}

static void* ask(void* unused) {
  report_block("malloc", malloc(size));
  report_block("calloc", calloc(1, size));
  report_block("aligned_alloc", aligned_alloc(kPage, size));
  report_block("realloc", realloc(allocate(1), size));
  report_mapping("mmap", mmap(NULL, size, kWritable, kAnonymous, -1, 0));
  report_mapping("shared mmap", mmap(NULL, size, kWritable, MAP_SHARED | MAP_ANONYMOUS, -1, 0));
  report_mapping("unreserved mmap", mmap(NULL, size, kWritable, kAnonymous | MAP_NORESERVE, -1, 0));
  report_mapping("mmap of a file", mmap(NULL, size, kWritable, MAP_PRIVATE, create_file(1, 1), 0));
  report_mapping("mremap", mremap(map_private(kPage), kPage, size, MREMAP_MAYMOVE));
  char* reserved = map_or_fail(NULL, size, PROT_NONE, kAnonymous, -1);
  report("mprotect", mprotect(reserved, size, kWritable) == 0);
  report_mapping("fixed mmap", mmap(reserved, size, kWritable, kAnonymous | MAP_FIXED, -1, 0));
  return unused;
}

int main(void) {
  struct sysinfo machine;
  CHECK_OK(sysinfo(&machine));
  size = 2 * (machine.totalram + machine.totalswap) * machine.mem_unit;
  report_block("malloc before the first thread", malloc(size));
  run_in_thread(ask, NULL);
}

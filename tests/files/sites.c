// sites FIRST SECOND: one instruction stores to both files while their mappings and sizes change. The program
// ends by SIGKILL, after a sync.
#include <signal.h>
#include <stdint.h>
#include <sys/mman.h>

#include "../conformance/common/threading.h"

enum { kSize = 1 << 20, kPage = 4096, kShortSize = kSize / 2 + 100 };

typedef uint64_t unaligned_word __attribute__((aligned(1)));

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

__attribute__((noinline)) static void store(char* place, uint64_t word) {
  *(volatile unaligned_word*)place = word;
}

// Across the end of each page, and up to the last byte.
static void fill(char* bytes, size_t size, char letter) {
  const uint64_t word = letter * 0x0101010101010101;
  for (size_t end = kPage; end < size; end += kPage) store(bytes + end - letter % 7 - 1, word);
  store(bytes + size - sizeof word, word);
}

static char* map(int file, size_t size) {
  CHECK_OK(ftruncate(file, size));
  char* bytes = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
  CHECK(bytes != MAP_FAILED);
  return bytes;
}

static void reshape(const char* path, char letter) {
  const int file = open(path, O_RDWR | O_CREAT, 0600);
  char* bytes = map(file, kSize / 4);
  fill(bytes, kSize / 4, letter++);
  CHECK_OK(munmap(bytes, kSize / 4));
  bytes = map(file, kSize);
  fill(bytes, kSize, letter++);
  CHECK_OK(ftruncate(file, kShortSize));
  CHECK_OK(mprotect(bytes, kSize, PROT_READ));
  CHECK_OK(mprotect(bytes, kSize, PROT_READ | PROT_WRITE));
  fill(bytes, kShortSize, letter++);
  CHECK_OK(ftruncate(file, kSize));
  store(bytes + kSize - 8, letter);
  CHECK_OK(munmap(bytes, kSize));
  CHECK_OK(close(file));
}

static void* reshape_in_region(void* path) {
  CHECK_OK(pthread_mutex_lock(&lock));
  reshape(path, 'k');
  CHECK_OK(pthread_mutex_unlock(&lock));
  return NULL;
}

int main(int argc, char** argv) {
  CHECK(argc == 3);
  reshape(argv[1], 'a');
  run_in_thread(reshape_in_region, argv[1]);
  // It keeps the second file in the store, at the addresses that the first has had.
  const int second = open(argv[2], O_RDWR | O_CREAT, 0600);
  map(second, kPage);
  reshape(argv[2], 'u');
  CHECK_OK(fsync(second));
  raise(SIGKILL);
}

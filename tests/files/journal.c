// A file that is changed in every way at once: each step grows it, remaps it, appends an entry with a system
// call, and then stamps pages all over it through the mapping.
//
//   journal threads FILE STEPS    three threads make steps under a lock, and sync now and then
//   journal alone FILE STEPS      one thread and no lock, with an msync after every fourth step
//   journal check FILE            prints the number of steps
//
// With one more argument, it then closes the file, opens it again and makes as many steps once more.
#include <stdint.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include "../conformance/common/threading.h"

enum { kPageWords = 512, kStampedPages = 24, kTable = kStampedPages * kPageWords, kEntryWords = 100 };

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static int file;
static uint64_t* words;
static size_t mapped;
static long steps;

static size_t size_after(uint64_t count) { return (kTable + count * kEntryWords) * sizeof *words; }

static void map_file(int protection) {
  struct stat status;
  CHECK_OK(fstat(file, &status));
  words = mmap(NULL, mapped = status.st_size, protection, MAP_SHARED, file, 0);
  CHECK(words != MAP_FAILED);
  const uint64_t count = words[0];
  CHECK_EQ(mapped, size_after(count));
  for (int page = 0; page < kStampedPages; page++) CHECK_EQ(words[page * kPageWords], count);
  for (uint64_t i = 0; i < count * kEntryWords; i++) CHECK_EQ(words[kTable + i], 1 + i / kEntryWords);
}

static uint64_t make_step(void) {
  const uint64_t count = words[0] + 1;
  uint64_t entry[kEntryWords];
  for (int i = 0; i < kEntryWords; i++) entry[i] = count;
  // Too long at first, so that it shrinks as well.
  CHECK_OK(ftruncate(file, size_after(count + 9)));
  CHECK_EQ(pwrite(file, entry, sizeof entry, size_after(count - 1)), sizeof entry);
  CHECK_OK(ftruncate(file, size_after(count)));
  words = mremap(words, mapped, size_after(count), MREMAP_MAYMOVE);
  CHECK(words != MAP_FAILED);
  mapped = size_after(count);
  for (int page = 0; page < kStampedPages; page++) {
    words[page * kPageWords] = words[mapped / sizeof *words - 1];
    if (page % 8 == 0) sched_yield();
  }
  return count;
}

static void* work(void* unused) {
  for (long done = 1; done <= steps; done++) {
    CHECK_OK(pthread_mutex_lock(&lock));
    const uint64_t count = make_step();
    // Inside the region, the unlock waits instead.
    if (done % 16 == 0) CHECK_OK(msync(words, mapped, MS_SYNC));
    CHECK_OK(pthread_mutex_unlock(&lock));
    if (done % 16 == 8) CHECK_OK(fsync(file));
    if (done % 8 == 0) dprintf(STDOUT_FILENO, "synced 0 %lu\n", count);
  }
  return unused;
}

static void work_alone(void) {
  for (long done = 1; done <= steps; done++) {
    const uint64_t count = make_step();
    // Neither the time that passes nor a call that could wake somebody may commit.
    usleep(300);
    CHECK_EQ(write(STDOUT_FILENO, "", 0), 0);
    if (count % 4 != 0) continue;
    CHECK_OK(msync(words, mapped, MS_SYNC));
    dprintf(STDOUT_FILENO, "synced 0 %lu\n", count);
  }
}

int main(int argc, char** argv) {
  CHECK(argc >= 3);
  const int checks = strcmp(argv[1], "check") == 0;
  CHECK((file = open(argv[2], checks ? O_RDONLY : O_RDWR | O_CREAT, 0600)) >= 0);
  if (!checks && lseek(file, 0, SEEK_END) == 0) CHECK_OK(ftruncate(file, size_after(0)));
  map_file(checks ? PROT_READ : PROT_READ | PROT_WRITE);
  if (checks) return printf("%lu\n", words[0]) < 0;
  steps = atol(argv[3]);
  dprintf(STDOUT_FILENO, "open\n");
  strcmp(argv[1], "alone") == 0 ? work_alone() : run_in_threads(3, work);
  if (argc == 4) return 0;
  CHECK_OK(munmap(words, mapped));
  CHECK_OK(close(file));
  // The file is now the program's alone again.
  CHECK((file = open(argv[2], O_RDWR)) >= 0);
  map_file(PROT_READ | PROT_WRITE);
  work(NULL);
  return 0;
}

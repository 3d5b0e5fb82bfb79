// Writes to memory that has been committed, in every way that write tracking could miss, and finds each write
// again after a resume.
//
//   hidden_writes tracked   waits before each round until the kernel is watching the memory
//   hidden_writes plain
#include <linux/futex.h>
#include <stdint.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/uio.h>

#include "../job.h"

// Each way has a part of its own, so that nothing that is noted for one covers another.
enum { kPage = 4096, kPart = 2 << 20, kParts = 24, kFilling = 7, kWritten = 9 };

static char* memory;
static bool is_tracked;
static int source;
static int expected[kParts];
static int parts_used = 1;

static char* place_in(int part) { return memory + (size_t)part * kPart + kPart / 2 + kPage; }

static char* next_place(int value) {
  expected[parts_used] = value;
  return place_in(parts_used++);
}

static bool is_protected(const char* place) {
  enum { kWriteProtected = 57 };
  uint64_t entry = 0;
  const int file = open("/proc/self/pagemap", O_RDONLY);
  CHECK_EQ(pread(file, &entry, sizeof entry, (uintptr_t)place / kPage * sizeof entry), sizeof entry);
  CHECK_OK(close(file));
  return (entry >> kWriteProtected & 1) != 0;
}

// Each scan protects the page again, and no commit makes more than five.
static void await_commits(void) {
  for (int scan = 0; scan < 11; scan++) {
    ++*(volatile char*)place_in(0);
    do usleep(is_tracked ? 2000 : 5000);
    while (is_tracked && !is_protected(place_in(0)));
  }
}

static void resume_and_check(void) {
  stop_and_resume();
  for (int part = 1; part < parts_used; part++) {
    const char* place = place_in(part);
    if (*place != expected[part] || place[-1] != kFilling || place[kPage] != kFilling) {
      dprintf(STDERR_FILENO, "part %d has %d\n", part, *place);
      exit(1);
    }
  }
}

static void write_by_calls(void) {
  CHECK_EQ(pread(source, next_place(kWritten), kPage, 0), kPage);
  struct iovec part = {next_place(kWritten), kPage};
  CHECK_EQ(preadv(source, &part, 1, 0), kPage);
  int direct = open("source", O_RDONLY | O_DIRECT);
  if (direct < 0 && errno == EINVAL) direct = dup(source);
  CHECK_EQ(pread(direct, next_place(kWritten), kPage, 0), kPage);
  CHECK_OK(close(direct));

  char value = kWritten;
  const struct iovec from = {&value, 1};
  part = (struct iovec){next_place(kWritten), 1};
  if (process_vm_writev(getpid(), &from, 1, &part, 1, 0) != 1) *(char*)part.iov_base = value;
  const int own_memory = open("/proc/self/mem", O_WRONLY);
  CHECK_EQ(pwrite(own_memory, &value, 1, (off_t)next_place(kWritten)), 1);
  CHECK_OK(close(own_memory));
  int unused = 0;
  CHECK_OK(syscall(SYS_futex, &unused, FUTEX_WAKE_OP, 0, 0, next_place(kWritten),
                   FUTEX_OP(FUTEX_OP_SET, kWritten, 0, 0)));
}

static void* map_at(void* place) {
  const int flags = MAP_PRIVATE | MAP_ANONYMOUS | (place != NULL ? MAP_FIXED : 0);
  void* mapped = mmap(place, kPage, PROT_READ | PROT_WRITE, flags, -1, 0);
  CHECK(mapped != MAP_FAILED);
  return mapped;
}

static void write_by_mappings(void) {
  CHECK_OK(madvise(next_place(0), kPage, MADV_DONTNEED));
  char* place = next_place(0);
  CHECK_OK(madvise(place, kPage, MADV_DONTNEED));
  CHECK_EQ(*(volatile char*)place, 0);
  map_at(next_place(0));
  place = next_place(kWritten);
  CHECK_OK(munmap(place, kPage));
  *(char*)map_at(place) = kWritten;

  char* moved = map_at(NULL);
  *moved = kWritten;
  place = next_place(kWritten);
  CHECK(mremap(moved, kPage, kPage, MREMAP_MAYMOVE | MREMAP_FIXED, place) == place);
  place = next_place(kWritten + 1);
  CHECK(mmap(place, kPage, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_FIXED, source, 0) == place);
  ++*place;

  *(place = next_place(kWritten)) = kWritten;
  CHECK_OK(mprotect(place, kPage, PROT_NONE) | mprotect(place, kPage, PROT_READ | PROT_WRITE));
  *(place = next_place(kWritten)) = kWritten;
  CHECK_OK(madvise(place, kPage, MADV_PAGEOUT));
}

static void* store(void* place) {
  *(char*)place = kWritten;
  return NULL;
}

static int pipe_ends[2];

static void* read_pipe(void* place) {
  CHECK_EQ(read(pipe_ends[0], place, 1), 1);
  return NULL;
}

static pthread_barrier_t turn;
static char* last_threads_place;

static void* wait_and_exit(void* number) {
  pthread_barrier_wait(&turn);
  return number == NULL ? store(last_threads_place) : NULL;
}

static void write_by_old_threads(void) {
  CHECK_OK(pipe(pipe_ends) | pthread_barrier_init(&turn, NULL, 2));
  const pthread_t reader = start_thread(read_pipe, next_place(kWritten));
  last_threads_place = next_place(kWritten);
  const pthread_t leaver = start_thread(wait_and_exit, NULL);
  await_commits();
  CHECK_EQ(write(pipe_ends[1], &(char){kWritten}, 1), 1);
  join_thread(reader);
  // Its process is not kept for another thread, since that would have this priority.
  CHECK_OK(pthread_setschedparam(leaver, SCHED_BATCH, &(struct sched_param){0}));
  pthread_barrier_wait(&turn);
  join_thread(leaver);
}

int main(int argc, char** argv) {
  is_tracked = argc > 1 && strcmp(argv[1], "tracked") == 0;
  memory = mmap(NULL, (size_t)kParts * kPart, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  CHECK(memory != MAP_FAILED);
  memset(memory, kWritten, kPage);
  const int made = open("source", O_WRONLY | O_CREAT, 0600);
  CHECK(write(made, memory, kPage) == kPage && close(made) == 0);
  source = open("source", O_RDONLY);
  memset(memory, kFilling, (size_t)kParts * kPart);

  await_commits();
  store(next_place(kWritten));
  write_by_calls();
  write_by_mappings();
  resume_and_check();

  write_by_old_threads();
  resume_and_check();

  await_commits();
  run_in_thread(store, next_place(kWritten));
  resume_and_check();
}

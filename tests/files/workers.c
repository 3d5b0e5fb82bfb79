// workers NAME: one situation each, in which forked children use a mapping of a file called "data" that
// starts as "old".
#include <sched.h>
#include <semaphore.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "../conformance/common/threading.h"

enum { kWorkers = 4, kSize = 4 << 20, kRounds = 500 };

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static int file;
static char* text;
static int to_child[2];
static int to_parent[2];

static void map_file(void) {
  CHECK((file = open("data", O_RDWR)) >= 0);
  CHECK((text = mmap(NULL, kSize, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0)) != MAP_FAILED);
}

static void set_text(const char* word) { memcpy(text, word, 3); }
static void expect_text(const char* word) { CHECK_OK(memcmp(text, word, 3)); }
static void sync_text(void) { CHECK_OK(msync(text, kSize, MS_SYNC)); }
static void tell(const int* channel) { CHECK_EQ(write(channel[1], "", 1), 1); }
static void hear(const int* channel) { CHECK_EQ(read(channel[0], &(char){0}, 1), 1); }

static void start(void (*body)(int), int number) {
  const pid_t child = fork();
  CHECK(child >= 0);
  if (child != 0) return;
  body(number);
  _exit(0);
}

static void finish(int count) {
  for (int status = 0; count > 0; count--) CHECK(wait(&status) > 0 && status == 0);
}

static void run_workers(void (*body)(int)) {
  for (int i = 0; i < kWorkers; i++) start(body, i);
  finish(kWorkers);
}

// Neighbouring bytes belong to different processes.
static void fill_share(int number) {
  for (int i = number; i < kSize; i += kWorkers + 1) text[i] = (char)('a' + number);
}

static void fill(void) {
  CHECK_OK(ftruncate(file, kSize));
  for (int i = 0; i < kWorkers; i++) start(fill_share, i);
  for (int i = kWorkers; i < kSize; i += kWorkers + 1) {
    text[i] = 'a' + kWorkers;
    if (i % 65536 == kWorkers) tell(to_child);
  }
  finish(kWorkers);
  for (int i = 0; i < kSize; i++) CHECK_EQ(text[i], 'a' + i % (kWorkers + 1));
}

static void write_new(int unused) {
  (void)unused;
  set_text("new");
}

static void write_bad(int unused) {
  (void)unused;
  set_text("bad");
}

static void crash_after_parents_sync(void) {
  run_workers(write_new);
  sync_text();
  run_workers(write_bad);
  raise(SIGKILL);
}

static void write_and_sync(int unused) {
  write_new(unused);
  sync_text();
}

static void crash_after_workers_sync(void) {
  run_workers(write_and_sync);
  raise(SIGKILL);
}

// With SYNC=unlock. What the region has seen must commit with it.
static void* note_under_lock(void* unused) {
  run_workers(write_new);
  CHECK_OK(pthread_mutex_lock(&lock));
  CHECK_EQ(pwrite(file, text, 3, 1 << 20), 3);
  CHECK_OK(pthread_mutex_unlock(&lock));
  raise(SIGKILL);
  return unused;
}

static void crash_after_region(void) { run_in_thread(note_under_lock, NULL); }

static void sync_beside_region(int unused) {
  (void)unused;
  text[0] = 'n';
  const int result = msync(text, kSize, MS_SYNC);
  printf("%s\n", result == 0 ? "synced" : strerror(errno));
  fflush(stdout);
}

static void crash_inside_region(void) {
  CHECK_OK(pthread_mutex_lock(&lock));
  text[1] = 'X';
  start(sync_beside_region, 0);
  finish(1);
  raise(SIGKILL);
}

// No system call tells of it, so the parent has published nothing.
static atomic_int* stage;

static void share_stage(void) {
  stage = mmap(NULL, sizeof *stage, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  CHECK(stage != MAP_FAILED);
}

static void sync_at_stage(int unused) {
  (void)unused;
  await_value(stage, 1);
  text[0] = 'n';
  text[1] = 'e';
  *stage = msync(text, kSize, MS_SYNC) == 0 ? 2 : 3;
}

// The last byte is the parent's. Prints whether the child's sync has succeeded.
static void crash_after_childs_sync(int has_lock, void (*write_last)(void)) {
  share_stage();
  start(sync_at_stage, 0);
  if (has_lock) CHECK_OK(pthread_mutex_lock(&lock));
  write_last();
  *stage = 1;
  while (*stage == 1) usleep(1000);
  dprintf(STDOUT_FILENO, *stage == 2 ? "synced" : "busy");
  raise(SIGKILL);
}

static void store_last(void) { text[2] = 'w'; }
static void add_to_last(void) { __atomic_fetch_add(&text[2], 'w' - 'd', __ATOMIC_SEQ_CST); }
static void read_last(void) { CHECK_EQ(read(to_parent[0], &text[2], 1), 1); }

static void store_in_region(void) { crash_after_childs_sync(1, store_last); }
static void add_in_region(void) { crash_after_childs_sync(1, add_to_last); }

static void read_in_region(void) {
  CHECK_EQ(write(to_parent[1], "w", 1), 1);
  crash_after_childs_sync(1, read_last);
}

static void read_unlocked(void) {
  CHECK_EQ(write(to_parent[1], "w", 1), 1);
  crash_after_childs_sync(0, read_last);
}

// A parent that sent the signal itself would first release what its mapping has written.
static void map_sync_and_kill(int parent) {
  await_value(stage, 1);
  map_file();
  write_and_sync(0);
  CHECK(parent > 0 && kill(parent, SIGKILL) == 0);
  raise(SIGKILL);
}

static void* fork_and_map_anew(void* unused) {
  CHECK_OK(munmap(text, kSize) | close(file));
  share_stage();
  start(map_sync_and_kill, getpid());
  map_file();
  *stage = 1;
  pause();
  return unused;
}

static void crash_after_threads_workers_sync(void) { run_in_thread(fork_and_map_anew, NULL); }

static void write_once_and_stay(int unused) {
  write_bad(unused);
  tell(to_parent);
  CHECK_OK(close(to_child[1]));
  CHECK_EQ(read(to_child[0], &(char){0}, 1), 0);
  raise(SIGKILL);
}

// The regions' own bytes must not pass for the child's, which would wait for a sync.
static void crash_after_regions_beside_child(void) {
  start(write_once_and_stay, 0);
  hear(to_parent);
  sync_text();
  for (int i = 0; i < 3; i++) {
    CHECK_OK(pthread_mutex_lock(&lock));
    text[i] = "new"[i];
    CHECK_OK(pthread_mutex_unlock(&lock));
  }
  raise(SIGKILL);
}

static void answer(int unused) {
  (void)unused;
  expect_text("one");
  set_text("two");
  tell(to_parent);
  hear(to_child);
  expect_text("six");
  tell(to_child);
  CHECK_EQ(read(to_child[0], text + 2, 1), 1);
  run_workers(write_new);
  expect_text("new");
}

static void converse(void) {
  set_text("one");
  start(answer, 0);
  hear(to_parent);
  expect_text("two");
  set_text("six");
  tell(to_child);
  finish(1);
  expect_text("new");
}

static void append_and_map_again(int number) {
  const int appender = open("data", O_WRONLY | O_APPEND);
  for (int i = 0; i < kRounds; i++) CHECK_EQ(write(appender, "abcd" + number, 1), 1);
  map_file();
  set_text("new");
}

static void use_descriptors(void) {
  struct stat status;
  run_workers(append_and_map_again);
  CHECK_OK(fstat(file, &status));
  CHECK_EQ(status.st_size, 3 + kWorkers * kRounds);
}

struct counter {
  pthread_mutex_t lock;
  sem_t finished;
  long count;
};

static void count_under_lock(int unused) {
  (void)unused;
  struct counter* counter = (struct counter*)text;
  for (int i = 0; i < kRounds; i++) {
    CHECK_OK(pthread_mutex_lock(&counter->lock));
    const long seen = counter->count;
    sched_yield();
    counter->count = seen + 1;
    CHECK_OK(pthread_mutex_unlock(&counter->lock));
  }
  CHECK_OK(sem_post(&counter->finished));
}

static void share_locks(void) {
  struct counter* counter = (struct counter*)text;
  pthread_mutexattr_t shared;
  CHECK_OK(ftruncate(file, 0) | ftruncate(file, sizeof *counter));
  CHECK_OK(pthread_mutexattr_init(&shared) | pthread_mutexattr_setpshared(&shared, PTHREAD_PROCESS_SHARED));
  CHECK_OK(pthread_mutex_init(&counter->lock, &shared) | sem_init(&counter->finished, 1, 0));
  for (int i = 0; i < kWorkers; i++) start(count_under_lock, i);
  count_under_lock(0);
  for (int i = 0; i <= kWorkers; i++) CHECK_OK(sem_wait(&counter->finished));
  CHECK_EQ(counter->count, (kWorkers + 1) * kRounds);
  finish(kWorkers);
}

static void write_when_told(int unused) {
  hear(to_child);
  write_new(unused);
}

static void close_before_worker(void) {
  start(write_when_told, 0);
  CHECK_OK(munmap(text, kSize) | close(file));
  tell(to_child);
  finish(1);
  CHECK_OK(close(open("data", O_RDONLY)));
  raise(SIGKILL);
}

static void fork_without_library(void) {
  const long child = syscall(SYS_fork);
  if (child == 0) {
    set_text("new");
    syscall(SYS_exit_group, 0);
  }
  finish(1);
  expect_text("new");
}

static void write_after_parent(int syncs) {
  CHECK_OK(close(to_child[1]));
  CHECK_EQ(read(to_child[0], &(char){0}, 1), 0);
  text[0] = 'n';
  if (!syncs) return;
  CHECK_EQ(pwrite(file, "er", 2, 3), 2);
  sync_text();
  raise(SIGKILL);
}

static void leave_child(int syncs) {
  start(write_after_parent, syncs);
  text[1] = 'e';
  text[2] = 'w';
}

static void leave_exiting_child(void) { leave_child(0); }
static void leave_syncing_child(void) { leave_child(1); }

static int write_after_cloner(void* unused) {
  write_after_parent(0);
  return unused != NULL;
}

static void leave_bare_child(long child) {
  CHECK(child >= 0);
  if (child == 0) syscall(SYS_exit_group, write_after_cloner(NULL));
  text[1] = 'e';
  text[2] = 'w';
}

static void leave_child_of_fork_alone(void) { leave_bare_child(_Fork()); }
static void leave_child_of_system_call(void) { leave_bare_child(syscall(SYS_fork)); }

static void leave_child_of_clone(void) {
  static _Alignas(16) char stack[1 << 16];
  leave_bare_child(clone(write_after_cloner, stack + sizeof stack, SIGCHLD, NULL));
}

static void crash_before_child(void) {
  leave_child(0);
  raise(SIGKILL);
}

static void write_and_stay(int unused) {
  write_new(unused);
  tell(to_parent);
  hear(to_child);
}

static void exec_beside_writer(void) {
  start(write_and_stay, 0);
  hear(to_parent);
  CHECK_FAILS(execlp("true", "true", NULL), EBUSY);
  tell(to_child);
  finish(1);
  CHECK_NEVER_RETURNS(execlp("cat", "cat", "data", NULL));
}

int main(int argc, char** argv) {
  static const struct {
    const char* name;
    void (*play)(void);
  } kScenes[] = {{"fill", fill},
                 {"parent-syncs", crash_after_parents_sync},
                 {"worker-syncs", crash_after_workers_sync},
                 {"after-region", crash_after_region},
                 {"inside-region", crash_inside_region},
                 {"store-in-region", store_in_region},
                 {"add-in-region", add_in_region},
                 {"read-in-region", read_in_region},
                 {"read-unlocked", read_unlocked},
                 {"threads-worker-syncs", crash_after_threads_workers_sync},
                 {"regions-beside", crash_after_regions_beside_child},
                 {"converse", converse},
                 {"descriptors", use_descriptors},
                 {"locks", share_locks},
                 {"close", close_before_worker},
                 {"raw", fork_without_library},
                 {"orphan-exits", leave_exiting_child},
                 {"orphan-syncs", leave_syncing_child},
                 {"orphan-of-_Fork", leave_child_of_fork_alone},
                 {"orphan-of-syscall", leave_child_of_system_call},
                 {"orphan-of-clone", leave_child_of_clone},
                 {"orphan-of-crash", crash_before_child},
                 {"exec", exec_beside_writer}};
  CHECK(argc == 2);
  CHECK_OK(pipe(to_child) | pipe(to_parent));
  map_file();
  for (size_t i = 0; i < sizeof kScenes / sizeof *kScenes; i++) {
    if (strcmp(argv[1], kScenes[i].name) != 0) continue;
    kScenes[i].play();
    return 0;
  }
  return 2;
}

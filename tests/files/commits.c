// commits NAME: when the file "data" commits, in a program that has a thread, unless NAME starts with
// "alone". It starts as "old", and a scene that ends by SIGKILL must have committed "new".
#include <semaphore.h>
#include <signal.h>
#include <stdbool.h>
#include <stdlib.h>
#include <sys/mman.h>

#include "../conformance/common/threading.h"

static pthread_mutex_t lock, other_lock;
static int file;
static char* text;
static atomic_int stage;

__attribute__((noinline)) static void set_text(const char* word) { memcpy(text, word, 3); }

static void set_under(pthread_mutex_t* held, const char* word) {
  CHECK_OK(pthread_mutex_lock(held));
  set_text(word);
  CHECK_OK(pthread_mutex_unlock(held));
}

static void sync_text(void) { CHECK_OK(msync(text, 3, MS_SYNC)); }

// As an interpreter's threads do, for a hundred of the test's intervals.
static void* take_locks(void* unused) {
  for (int i = 0; i < 100; i++) {
    CHECK_OK(pthread_mutex_lock(&other_lock));
    CHECK_OK(pthread_mutex_unlock(&other_lock));
    usleep(1000);
  }
  return unused;
}

static void linger_and_die(void) {
  const pthread_t other = start_thread(take_locks, NULL);
  take_locks(NULL);
  CHECK_OK(pthread_join(other, NULL));
  raise(SIGKILL);
}

static void commit_new(void) {
  set_text("new");
  sync_text();
}

static void store_unlocked(void) {
  commit_new();
  text[0] = 'X';
  linger_and_die();
}

static void write_unlocked(void) {
  commit_new();
  CHECK_EQ(pwrite(file, "X", 1, 0), 1);
  linger_and_die();
}

// Taking the file, and then a region, have each opened the same page before.
static void store_after_taking(void) {
  text[0] = 'X';
  linger_and_die();
}

static void store_after_region(void) {
  commit_new();
  set_under(&lock, "new");
  text[0] = 'X';
  linger_and_die();
}

static void* sync_in_thread(void* unused) {
  sync_text();
  return unused;
}

static void sync_elsewhere(void) {
  set_text("new");
  run_in_thread(sync_in_thread, NULL);
  text[0] = 'X';
  linger_and_die();
}

static void read_unlocked(void) {
  commit_new();
  CHECK_EQ(read(open("/dev/zero", O_RDONLY), text, 1), 1);
  linger_and_die();
}

static void copy_unlocked(void) {
  commit_new();
  CHECK_EQ(pread(file, text, 1, 1), 1);
  linger_and_die();
}

// More than any budget for closing pages allows, and all from the instruction that then stores with no lock.
static void set_in_many_regions(void) {
  commit_new();
  for (int i = 0; i < 20000; i++) set_under(&lock, i % 2 ? "new" : "odd");
}

static void store_after_many_regions(void) {
  set_in_many_regions();
  set_text("bad");
  set_under(&lock, "odd");
  raise(SIGKILL);
}

static void* store_and_spin(void* unused) {
  set_in_many_regions();
  set_text("bad");
  stage = 1;
  while (stage == 1) continue;
  return unused;
}

// The thread that has stored never releases.
static void store_in_spinning_thread(void) {
  start_thread(store_and_spin, NULL);
  await_value(&stage, 1);
  set_under(&lock, "odd");
  raise(SIGKILL);
}

static void lock_without_sync(void) {
  set_under(&lock, "new");
  raise(SIGKILL);
}

static void lock_after_sync_elsewhere(void) {
  set_text("ini");
  run_in_thread(sync_in_thread, NULL);
  lock_without_sync();
}

// The test ends it once the commit shows.
static void only_locked_after_sync(void) {
  set_text("ini");
  sync_text();
  set_under(&lock, "new");
  pause();
}

static sem_t go_on;

static void* hold_region(void* is_for_good) {
  CHECK_OK(pthread_mutex_lock(&other_lock));
  set_under(&lock, "odd");
  stage = 1;
  is_for_good ? sem_wait(&go_on) : usleep(1300000);
  CHECK_OK(pthread_mutex_unlock(&other_lock));
  return NULL;
}

static void sync_behind_region(bool is_for_good) {
  CHECK_OK(sem_init(&go_on, 0, 0));
  start_thread(hold_region, is_for_good ? &go_on : NULL);
  await_value(&stage, 1);
  CHECK_OK(pthread_mutex_lock(&lock));
  commit_new();
  CHECK_OK(pthread_mutex_unlock(&lock));
  raise(SIGKILL);
}

static void sync_behind_long_region(void) { sync_behind_region(false); }
static void sync_in_deadlock(void) { sync_behind_region(true); }

static void sync_on_full_disk(void) {
  enum { SIZE = 16 << 20 };
  CHECK_OK(pthread_mutex_lock(&lock));
  CHECK_OK(ftruncate(file, SIZE));
  CHECK((text = mremap(text, 3, SIZE, MREMAP_MAYMOVE)) != MAP_FAILED);
  memset(text, 'X', SIZE);
  CHECK_OK(fsync(file));
  CHECK_OK(pthread_mutex_unlock(&lock));
  raise(SIGKILL);
}

static void* pause_for_ever(void* unused) {
  pause();
  return unused;
}

int main(int argc, char** argv) {
  static const struct {
    const char* name;
    void (*play)(void);
  } kScenes[] = {{"store", store_unlocked},
                 {"write", write_unlocked},
                 {"after_taking", store_after_taking},
                 {"after_region", store_after_region},
                 {"elsewhere", sync_elsewhere},
                 {"read", read_unlocked},
                 {"copy", copy_unlocked},
                 {"after_many", store_after_many_regions},
                 {"alone_after_many", store_after_many_regions},
                 {"spinning", store_in_spinning_thread},
                 {"unsynced", lock_without_sync},
                 {"alone_unsynced", lock_without_sync},
                 {"synced_elsewhere", lock_after_sync_elsewhere},
                 {"alone_synced_elsewhere", lock_after_sync_elsewhere},
                 {"locked", only_locked_after_sync},
                 {"long", sync_behind_long_region},
                 {"deadlock", sync_in_deadlock},
                 {"full", sync_on_full_disk}};
  CHECK(argc == 2 && (file = open("data", O_RDWR)) >= 0);
  if (strncmp(argv[1], "alone", 5) != 0) start_thread(pause_for_ever, NULL);
  CHECK((text = mmap(NULL, 3, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0)) != MAP_FAILED);
  for (size_t i = 0; i < sizeof kScenes / sizeof *kScenes; i++) {
    if (strcmp(argv[1], kScenes[i].name) == 0) kScenes[i].play();
  }
  return 2;
}

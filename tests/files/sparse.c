// sparse NAME: one situation each, on a file called "data" whose length or mapping is a terabyte, of which
// a few pages are not holes.
#include <lmdb.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include "../conformance/common/threading.h"

#define TERABYTE (1L << 40)
enum { kPage = 4096, kRecords = 1000 };

static int file;
static char* map;

static void open_and_map(const char* path) {
  CHECK((file = open(path, O_RDWR | O_CREAT, 0600)) >= 0);
  CHECK((map = mmap(NULL, TERABYTE, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0)) != MAP_FAILED);
}

static char byte_at(off_t offset) {
  char byte = 0;
  CHECK_EQ(pread(file, &byte, 1, offset), 1);
  return byte;
}

// Prints the size, and each byte that starts a page and is not zero.
static void show(void) {
  CHECK((file = open("data", O_RDONLY)) >= 0);
  printf("%ld", lseek(file, 0, SEEK_END));
  for (off_t offset = 0; (offset = lseek(file, offset, SEEK_DATA)) >= 0; offset += kPage) {
    if (byte_at(offset) != 0) printf(" %c@%ld", byte_at(offset), offset);
  }
  printf("\n");
  fflush(stdout);
}

static void fill(void) {
  open_and_map("data");
  CHECK_OK(ftruncate(file, TERABYTE));
  map[0] = 'a';
  map[TERABYTE / 2] = 'b';
  map[TERABYTE - kPage] = 'c';
  CHECK_OK(msync(map, TERABYTE, MS_SYNC));
}

static void fill_and_crash(void) {
  fill();
  map[TERABYTE / 4] = 'x';
  raise(SIGKILL);
}

static void fill_and_close(void) {
  fill();
  show();
  CHECK_OK(close(file));
  CHECK_OK(munmap(map, TERABYTE));
  CHECK_OK(close_range(3, 9, 0));
  raise(SIGKILL);
}

// Needs a file that has been filled.
static void reshape(void) {
  open_and_map("data");
  const char* copy = mmap(NULL, TERABYTE, PROT_READ, MAP_PRIVATE | MAP_NORESERVE, file, 0);
  CHECK(copy != MAP_FAILED && copy[TERABYTE - kPage] == 'c');
  static char buffer[1 << 20] = "dirty";
  CHECK_EQ(pread(file, buffer, sizeof buffer, TERABYTE / 2 + 1 - sizeof buffer), sizeof buffer);
  CHECK(buffer[0] == 0 && buffer[sizeof buffer - 1] == 'b');
  CHECK(lseek(file, kPage, SEEK_DATA) > TERABYTE / 2 - (long)sizeof buffer / 2);
  CHECK_OK(ftruncate(file, TERABYTE / 2 + 1));
  CHECK_OK(fallocate(file, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, 0, TERABYTE / 2));
  CHECK_OK(ftruncate(file, TERABYTE + kPage));
  CHECK_EQ(pwrite(file, "d", 1, TERABYTE), 1);
  const pid_t child = fork();
  if (child == 0) {
    map[TERABYTE / 4] = map[TERABYTE / 2];
    _exit(0);
  }
  CHECK_EQ(waitpid(child, NULL, 0), child);
}

static void* mark_and_stay(void* barrier) {
  for (;;) {
    pthread_barrier_wait(barrier);
    CHECK_EQ(map[TERABYTE / 2], 0);
    map[TERABYTE / 2] = 'b';
    pthread_barrier_wait(barrier);
  }
  return NULL;
}

// More files in turn than there are addresses for at once, through a thread that has had the earlier ones.
static void take_many(void) {
  static pthread_barrier_t barrier;
  CHECK_OK(pthread_barrier_init(&barrier, NULL, 2));
  start_thread(mark_and_stay, &barrier);
  for (int i = 0; i < 16; i++) {
    unlink("data");
    open_and_map("data");
    CHECK_OK(ftruncate(file, TERABYTE));
    pthread_barrier_wait(&barrier);
    pthread_barrier_wait(&barrier);
    CHECK_OK(munmap(map, TERABYTE) | close(file));
  }
}

// Maps small files until one is refused, and prints how many it has.
static void take_all(void) {
  int count = 0;
  for (;; count++) {
    char path[32];
    snprintf(path, sizeof path, "data.%d", count);
    CHECK((file = open(path, O_RDWR | O_CREAT, 0600)) >= 0 && ftruncate(file, 1) == 0);
    if ((map = mmap(NULL, 1, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0)) == MAP_FAILED) break;
    map[0] = 'a';
    CHECK_OK(close(file));
  }
  printf("%d\n", count);
}

static MDB_env* open_database(const char* path) {
  MDB_env* database;
  CHECK_OK(mdb_env_create(&database));
  CHECK_OK(mdb_env_set_mapsize(database, TERABYTE));
  CHECK_OK(mdb_env_open(database, path, MDB_WRITEMAP | MDB_NOSUBDIR, 0600));
  return database;
}

// Adds records, checks those that are there, and returns how many that was.
static int add_records(MDB_env* database) {
  MDB_txn* transaction;
  MDB_dbi table;
  MDB_stat status;
  CHECK_OK(mdb_txn_begin(database, NULL, 0, &transaction));
  CHECK_OK(mdb_dbi_open(transaction, NULL, 0, &table));
  CHECK_OK(mdb_stat(transaction, table, &status));
  for (int key = 0; key < (int)status.ms_entries + kRecords; key++) {
    int record[100] = {[99] = ~key};
    MDB_val value = {sizeof record, record};
    const int result = mdb_put(transaction, table, &(MDB_val){sizeof key, &key}, &value, MDB_NOOVERWRITE);
    CHECK_EQ(result, key < (int)status.ms_entries ? MDB_KEYEXIST : 0);
    CHECK_OK(memcmp(value.mv_data, record, sizeof record));
  }
  CHECK_OK(mdb_txn_commit(transaction));
  return (int)status.ms_entries;
}

static void use_databases(void) {
  MDB_env* const first = open_database("data.1");
  MDB_env* const second = open_database("data.2");
  dprintf(STDOUT_FILENO, "%d\n", add_records(first) + add_records(second));
  mdb_env_close(first);
}

static void use_databases_and_crash(void) {
  use_databases();
  raise(SIGKILL);
}

int main(int argc, char** argv) {
  static const struct {
    const char* name;
    void (*play)(void);
  } kScenes[] = {{"show", show},
                 {"fill", fill},
                 {"crash", fill_and_crash},
                 {"close", fill_and_close},
                 {"reshape", reshape},
                 {"many", take_many},
                 {"all", take_all},
                 {"lmdb", use_databases},
                 {"lmdb-crash", use_databases_and_crash}};
  CHECK(argc == 2);
  for (size_t i = 0; i < sizeof kScenes / sizeof *kScenes; i++) {
    if (strcmp(argv[1], kScenes[i].name) != 0) continue;
    kScenes[i].play();
    return 0;
  }
  return 2;
}

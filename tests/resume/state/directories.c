// A directory that is being read gives each entry once, though a rollback has made half of them again.
#include <dirent.h>
#include <sys/syscall.h>

#include "../job.h"

// Far more than one call gives.
enum { kEntries = 1500 };
static bool is_seen[kEntries];

static const char* name_of(int number) {
  static char name[128];
  CHECK(snprintf(name, sizeof name, "%090d", number) > 0);
  return name;
}

static int count_from_start(DIR* directory) {
  int count = 0;
  rewinddir(directory);
  while (readdir(directory) != NULL) count++;
  return count;
}

// Its entries have their types at their ends.
static void check_older_call(void) {
  char entries[4096];
  const int directory = open("small", O_RDONLY), copy = dup(directory);
  const long size = syscall(SYS_getdents, directory, entries, sizeof entries);
  CHECK(size == 48 && entries[18] == '.' && entries[23] == DT_DIR);
  CHECK_OK(close(directory));
  CHECK_EQ(syscall(SYS_getdents64, copy, entries, sizeof entries), 0);
}

int main(void) {
  CHECK_OK(mkdir("in", 0700) | mkdir("small", 0700));
  put_file("model", O_CREAT, "");
  DIR* directory = opendir("in");
  for (int i = 0; i < kEntries; i++) CHECK_OK(symlinkat("../model", dirfd(directory), name_of(i)));
  int count = 0;
  for (struct dirent* entry; (entry = readdir(directory)) != NULL;) {
    if (entry->d_name[0] == '.') continue;
    const long number = strtol(entry->d_name, NULL, 10);
    CHECK(!is_seen[number]);
    is_seen[number] = true;
    if (count < 700) CHECK_OK(unlinkat(dirfd(directory), entry->d_name, 0));
    if (++count == 100) stop_and_resume();
    if (count == 700) die_once();
    if (count != 800) continue;
    const long place = telldir(directory);
    const struct dirent following = *readdir(directory);
    stop_and_resume();
    seekdir(directory, place);
    CHECK_OK(strcmp(readdir(directory)->d_name, following.d_name));
    seekdir(directory, place);
  }
  CHECK_EQ(count, kEntries);
  CHECK_OK(symlinkat("../model", dirfd(directory), "late"));
  CHECK_EQ(count_from_start(directory), kEntries - 700 + 3);
  check_older_call();
}

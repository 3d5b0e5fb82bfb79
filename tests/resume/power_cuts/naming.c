// Makes, moves and removes files, directories and links at random. Many of its calls fail, and that counts
// too.
#include "workload.h"

enum { kSteps = 60 };

// The test provides the first few of each.
static const char* const kFiles[] = {"summary", "old/seldom", "old/kept", "a",
                                     "b",       "old/c",      "new/d",    "new/e"};
static const char* const kDirectories[] = {"old", "new", "other", "old/inner"};
static const mode_t kModes[] = {0600, 0640, 0755};

static uint64_t state;

static const char* any_file(void) { return kFiles[below(&state, sizeof kFiles / sizeof *kFiles)]; }

static const char* any_directory(void) {
  return kDirectories[below(&state, sizeof kDirectories / sizeof *kDirectories)];
}

static int try_to_write(const char* path, int flags) {
  const int file = open(path, O_WRONLY | flags, 0644);
  if (file < 0) return -1;
  write_letters(&state, file, -1, 3000);
  return close(file);
}

// As editors and checkpoints do, with or without the sync.
static int replace(const char* path) {
  const int file = must_open("draft", O_WRONLY | O_CREAT | O_TRUNC);
  write_letters(&state, file, -1, 3000);
  if (below(&state, 3) == 0) CHECK_OK(fsync(file));
  CHECK_OK(close(file));
  return rename("draft", path);
}

static int move_directory(void) {
  const char* from = any_directory();
  return rename(from, any_directory());
}

// A name is used again under another path.
static int rotate_elsewhere(void) {
  const int rotated = rename("old/kept", "old/c");
  if (rename("old", "aside") != 0) return -1;
  const int written = try_to_write("aside/kept", O_CREAT | O_EXCL);
  return rename("aside", "old") | rotated | written;
}

// What the job has only read changes under another name.
static int write_through_link(void) {
  absorb(&state, "input");
  if (link("input", "alias") != 0) return -1;
  const int written = try_to_write("alias", O_APPEND);
  return below(&state, 2) == 0 ? unlink("alias") : written;
}

static int change_something(void) {
  const char* path = any_file();
  switch (below(&state, 20)) {
    case 0: return try_to_write(path, O_CREAT | O_EXCL);
    case 1: return try_to_write(path, O_CREAT | O_TRUNC);
    case 2: return try_to_write(path, O_CREAT | O_APPEND);
    case 3: return try_to_write(path, 0);
    case 4:
    case 5: return replace(path);
    case 6:
    case 7: return unlink(path);
    case 8: return rename(path, any_file());
    case 9: return link(path, any_file());
    case 10: return symlink(below(&state, 2) == 0 ? "a" : "kept", path);
    case 11:
    case 12: return mkdir(any_directory(), below(&state, 2) == 0 ? 0755 : 0770);
    case 13: return rmdir(any_directory());
    case 14: return move_directory();
    case 15: return chmod(path, kModes[below(&state, sizeof kModes / sizeof *kModes)]);
    case 16: return chmod(any_directory(), below(&state, 2) == 0 ? 0700 : 0751);
    case 17: return rotate_elsewhere();
    case 18: return write_through_link();
    default: return truncate(path, (off_t)below(&state, 2000));
  }
}

int main(int argc, char** argv) {
  CHECK_EQ(argc, 2);
  state = strtoull(argv[1], NULL, 10);
  for (uint64_t step = 1; step <= kSteps; step++) {
    reach(step);
    absorb(&state, any_file());
    mix(&state, change_something() == 0 ? 0 : errno);
    print_state(step, state);
  }
}

/* versions COMMAND...: a store whose every byte follows from a version's number. The commands are run in
 * turn.
 *
 *   write N       makes it version N, in one region. Objects come and go with the versions
 *   show          verifies it, and prints its number, or 0 if it is empty
 *   snapshot NAME prints "taken", or the error's name
 *   ...           see main()
 */
#include <nvthreads.h>

#include "../support/check.h"

enum { CONSTANT_SIZE = 4 * MIB, CHANGING_SIZE = 256 * KIB };

struct root {
  long version;
  void* extra;
  char changing[CHANGING_SIZE];
};

static size_t extra_size(long version) { return (size_t)(version % 4) * 100 * KIB + 100; }

static void write_version(long version) {
  nvbegin();
  if (!nvlookup("constant")) fill_pattern(nvmalloc(CONSTANT_SIZE, "constant"), CONSTANT_SIZE, 0);
  struct root* root = nvmalloc(sizeof *root, "root");
  nvfree(root->extra);
  root->version = version;
  root->extra = nvmalloc(extra_size(version), NULL);
  fill_pattern(root->extra, extra_size(version), version);
  fill_pattern(root->changing, CHANGING_SIZE, version);
  nvend();
}

static void show(void) {
  const struct root* root = nvlookup("root");
  CHECK(!root || (has_pattern(nvlookup("constant"), CONSTANT_SIZE, 0) &&
                  has_pattern(root->changing, CHANGING_SIZE, root->version) &&
                  has_pattern(root->extra, extra_size(root->version), root->version)));
  printf("%ld\n", root ? root->version : 0);
}

static void snapshot(const char* name) {
  const bool is_taken = nvsnapshot(name) == 0;
  CHECK(is_taken || nverror()[0] != '\0');
  puts(is_taken ? "taken" : strerrorname_np(errno));
}

static void* snapshot_from_thread(void* name) {
  snapshot(name);
  return NULL;
}

static void snapshot_in_child(const char* name) {
  const pid_t child = fork();
  if (child == 0) {
    snapshot(name);
    exit(0);
  }
  expect_success_of(child);
}

int main(int argc, char** argv) {
  setvbuf(stdout, NULL, _IOLBF, 0);
  for (int i = 1; i < argc; i++) {
    const char* command = argv[i];
    if (strcmp(command, "write") == 0) {
      write_version(atol(argv[++i]));
    } else if (strcmp(command, "show") == 0) {
      show();
    } else if (strcmp(command, "snapshot") == 0) {
      snapshot(argv[++i]);
    } else if (strcmp(command, "snapshot_from_thread") == 0) {
      join_thread(start_thread(snapshot_from_thread, (uintptr_t)argv[++i]));
    } else if (strcmp(command, "snapshot_in_child") == 0) {
      snapshot_in_child(argv[++i]);
    } else if (strcmp(command, "litter") == 0) {
      fill_pattern(nvmalloc(MIB, NULL), MIB, 1);
    } else if (strcmp(command, "begin") == 0) {
      nvbegin();
    } else if (strcmp(command, "end") == 0) {
      nvend();
    } else if (strcmp(command, "leave_directory") == 0) {
      CHECK(chdir("/") == 0);
    } else if (strcmp(command, "sync") == 0) {
      CHECK(nvsync() == 0);
    } else if (strcmp(command, "wait") == 0) {
      puts("waiting");
      CHECK(getchar() == '\n');
    } else {
      CHECK(strcmp(command, "crash") == 0);
      crash();
    }
  }
  return 0;
}

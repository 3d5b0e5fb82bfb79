/* wiper PLACE SIZE STEPS: keeps a secret of that size, and gets rid of it. The letters of STEPS are done in
 * order:
 *
 *   k  keeps it          g, s  grows or shrinks its block      w  wipes and frees it
 *   x  calls exec        f  calls an exec that fails
 *   h  keeps it from another thread, while this one has a region open
 */
#ifndef TESTS_STORE_WIPER_H
#define TESTS_STORE_WIPER_H

#include <nvthreads.h>

#include "../support/check.h"

static struct root {
  char* block;
  uint64_t id; /* For a block whose address changes from run to run. */
  size_t size;
} * root;
static const char* place;

/* The program that includes this says how it gets memory. */
static void open_place(void);
static char* allocate(size_t size);
static char* find_block(void);
static void release(char* block);

static inline bool is_in(const char* name) { return strcmp(place, name) == 0; }

static void keep(size_t size) {
  root->block = allocate(size);
  CHECK(root->block != NULL);
  for (size_t i = 0; i < size; i++) root->block[i] = "TOPSECRET"[i % 9];
  root->size = size;
}

static void resize(size_t size) {
  CHECK((root->block = is_in("named") ? nvrealloc(root->block, size) : realloc(root->block, size)));
  root->size = size;
}

static void* wipe(void* unused) {
  char* block = find_block();
  nvbegin();
  memset(block, 0x5c, root->size);
  __asm__ volatile("" : : "r"(block) : "memory");
  release(block);
  /* A large block's memory may become a slab at once. */
  nvfree(nvmalloc(3000, NULL));
  nvend();
  return unused;
}

/* The log is truncated while the secret's records wait for the open region. */
static void* keep_and_churn(void* size) {
  keep((size_t)size);
  char* scratch = nvmalloc(64 * KIB, "scratch");
  for (int round = 0; round < 64; round++) {
    nvbegin();
    fill_pattern(scratch, 64 * KIB, round);
    nvend();
  }
  return NULL;
}

int main(int argc, char** argv) {
  CHECK(argc == 4 && (root = nvmalloc(sizeof *root, "root")));
  place = argv[1];
  const size_t size = strtoul(argv[2], NULL, 0);
  open_place();
  for (const char* step = argv[3]; *step != '\0'; step++) {
    if (*step == 'k') keep(size);
    if (*step == 'g') resize(3 * root->size);
    if (*step == 's') resize(root->size - root->size / 8);
    if (*step == 'w') wipe(NULL);
    if (*step == 'x') CHECK(execlp("true", "true", NULL) == 0);
    if (*step == 'f') CHECK_ERRNO(execl("/dev/null", "null", NULL) == -1, EACCES);
    if (*step == 'h') {
      nvbegin();
      root->size = 1;
      join_thread(start_thread(keep_and_churn, size));
      nvend();
    }
    CHECK(nvsync() == 0);
  }
  return 0;
}

#endif

/* Leaves a store with known garbage, dangling pointers or broken metadata. */
#include <nvthreads.h>

#include "../support/check.h"

struct root {
  char* interior;
  uintptr_t tagged;
  char *begin, *end;
  void** large;
  void* freed;
  void* on_stack;
  char packed[16];
};

static void* marked(size_t size, char mark) { return memset(nvmalloc(size, NULL), mark, size); }

/* Seven blocks can be reached, and three cannot. */
static void litter(void) {
  struct root* root = nvmalloc(sizeof *root, "root");
  root->interior = (char*)marked(100, 'a') + 50;
  root->tagged = (uintptr_t)marked(200, 'b') | (uintptr_t)0xbeef << 48 | 1;
  root->end = (root->begin = marked(512, 'c')) + 512;
  root->large = nvmalloc(GIB, NULL);
  root->large[GIB / 16] = marked(300, 'd');
  void* unaligned = marked(400, 'e');
  memcpy(root->packed + 3, &unaligned, sizeof unaligned);
  void **ring = nvmalloc(16, NULL), **other = nvmalloc(16, NULL);
  *ring = other, *other = ring;
  marked(4 * MIB, 'x');
  nvfree(root->freed = nvmalloc(1000, NULL));
  root->on_stack = &root;
  CHECK(nvsync() == 0);
  crash();
}

static void verify(void) {
  struct root* root = nvlookup("root");
  char* unaligned;
  memcpy(&unaligned, root->packed + 3, sizeof unaligned);
  char* blocks[] = {root->interior - 50, (char*)(root->tagged << 16 >> 17 << 1), root->begin,
                    root->large[GIB / 16], unaligned};
  CHECK(nvcrashed());
  for (size_t i = 0; i < COUNT(blocks); i++) {
    CHECK(blocks[i][0] == (char)('a' + i));
    nvfree(blocks[i]);
  }
}

/* Stray stores, which checksums cannot tell from good ones. */
static void overrun(void) {
  uint8_t* object = nvmalloc(100, "victim");
  fill_pattern(object, 100, 1);
  uint8_t* states = (uint8_t*)((uintptr_t)object & ~(64 * KIB - 1));
  states[0] = 0;
  states[5] = 99;
  uint8_t* large = nvmalloc(MIB, "large victim");
  fill_pattern(large, MIB, 2);
  ((uint64_t*)0x300000000000)[((uintptr_t)large - 0x300040000000) / (64 * KIB)] = 0xdeadbeef;
}

static void verify_victims(void) {
  for (int i = 0; i < 100; i++) marked(100, 'z'), marked(MIB / 8, 'z');
  CHECK(has_pattern(nvlookup("victim"), 100, 1) && has_pattern(nvlookup("large victim"), MIB, 2));
  nvfree(nvlookup("victim"));
  nvfree(nvlookup("large victim"));
}

int main(int argc, char** argv) {
  static const struct test_case cases[] = {CASE(litter), CASE(verify), CASE(overrun), CASE(verify_victims)};
  return run_case(argc > 1 ? argv[1] : NULL, cases, COUNT(cases));
}

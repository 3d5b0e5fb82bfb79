/* Leaves spaces and pools with known garbage, dangling pointers or broken metadata. */
#include <nvpool.h>
#include <petamem.h>

#include "../../support/check.h"

/* One lies in the heap, one in a space, one in a domain and one in a pool. Only it leads to its blocks. */
struct links {
  char* in_heap;
  char* in_space;
  char* in_other_space;
  nvpool_id in_pool;
};

struct index {
  struct links links;
  void* freed;
  nvpool_id stale;
  void* attached;
  uint64_t hidden_id;
  long home, other;
};

enum { SIZE = 100, HOLDERS = 4 };
static int home, other;
static nvpool* pool;

static void attach(nvpool* opened) {
  CHECK((pool = opened) != NULL && nvpool_attach(pool, NVPOOL_READ_WRITE) == 0);
}

static void* filled(void* block, size_t size) {
  CHECK(block != NULL);
  return memset(block, 'x', size);
}

static void* named(const char* name) {
  void* object;
  CHECK(petamem_recover_var(name, home, 1, &object) == 0);
  return object;
}

static struct links* pool_root(void) { return nvpool_pointer(nvpool_root(pool, sizeof(struct links))); }

static void link_up(struct links* links) {
  links->in_heap = filled(nvmalloc(SIZE, NULL), SIZE);
  links->in_space = filled(petamem_malloc(NULL, home, SIZE), SIZE);
  filled(nvpool_pointer(links->in_pool = nvpool_alloc(pool, SIZE)), SIZE);
  CHECK(petamem_switch_ams(home, other) == 0);
  char* block = filled(petamem_malloc(NULL, other, SIZE), SIZE);
  CHECK(petamem_switch_ams(other, home) == 0);
  links->in_other_space = block;
}

/* One block of the heap, three of the main space and two of the pool cannot be reached. The spacer keeps the
 * two spaces' addresses apart, or a pointer into one would count for both. */
static void litter(void) {
  CHECK((home = petamem_main_init()) >= 0 && (other = petamem_create()) >= 0);
  CHECK(petamem_grant(other, "/bin/sh") == 0 && petamem_malloc("spacer", other, 8 * GIB) != NULL);
  CHECK(petamem_malloc("vast", other, 8 * GIB) != NULL);
  attach(nvpool_create("ledger", 64 * MIB));
  struct index* index = petamem_malloc("index", home, sizeof *index);
  index->home = home, index->other = other;
  strcpy(petamem_malloc("motto", home, 6), "hello");
  link_up(&index->links);
  link_up(nvmalloc(sizeof(struct links), "root"));
  link_up(pool_root());
  link_up(domain_malloc("secret", domain_create(), sizeof(struct links)));

  void **ring = petamem_malloc(NULL, home, 200), **back = petamem_malloc(NULL, home, 200);
  ring[0] = back, back[0] = ring, back[1] = nvmalloc(300, NULL);
  filled(petamem_malloc(NULL, home, 4 * GIB), 2 * MIB);
  index->hidden_id = ~nvpool_alloc(pool, 500);
  filled(nvpool_pointer(nvpool_alloc(pool, 2 * MIB - 16)), MIB);

  CHECK(petamem_free(NULL, index->freed = petamem_malloc(NULL, home, 1000)) == 0);
  CHECK(nvpool_free(index->stale = nvpool_alloc(pool, SIZE)) == 0);
  /* Not the real address, which could pass for text. */
  index->attached = (void*)(70ULL << 40);
  CHECK(petamem_switch_ams(home, other) == 0 && petamem_free("spacer", NULL) == 0 && nvsync() == 0);
  crash();
}

static struct index* reopen(void) {
  CHECK((home = petamem_main_init()) >= 0);
  attach(nvpool_open("ledger"));
  struct index* index = named("index");
  other = (int)index->other;
  return index;
}

/* Whatever the metadata holds as free is overwritten. */
static void scribble(void) {
  for (size_t i = 0; i < 300; i++) {
    const size_t size = i % 50 == 0 ? 70 * KIB : i % 2 ? SIZE : 32;
    memset(nvmalloc(size, NULL), 'z', size);
    memset(petamem_malloc(NULL, petamem_get_id(), size), 'z', size);
    memset(nvpool_pointer(nvpool_alloc(pool, size)), 'z', size);
  }
}

static bool is_whole(const char* block) { return block != NULL && block[0] == 'x' && block[SIZE - 1] == 'x'; }

static void verify(void) {
  const struct index* index = reopen();
  scribble();
  const struct links all[HOLDERS] = {index->links, *(struct links*)nvlookup("root"), *pool_root(),
                                     *(struct links*)named("secret")};
  for (size_t i = 0; i < HOLDERS; i++)
    CHECK(is_whole(all[i].in_heap) && is_whole(all[i].in_space) && is_whole(nvpool_pointer(all[i].in_pool)));
  CHECK(strcmp(named("motto"), "hello") == 0 && petamem_switch_ams(home, other) == 0);
  scribble();
  for (size_t i = 0; i < HOLDERS; i++) CHECK(is_whole(all[i].in_other_space));
}

static void verify_collected(void) {
  CHECK_ERRNO(nvpool_pointer(~reopen()->hidden_id) == NULL, ESTALE);
  verify();
}

enum { TOTAL = 1 << 30, CELLS = 64 };

/* Moves units from a space to a pool, whose cells come to take more and more extents. */
static void transfer(void) {
  CHECK((home = petamem_main_init()) >= 0);
  attach(nvpool_create("cells", 64 * MIB));
  long* source = petamem_malloc("source", home, sizeof *source);
  long(*cells)[32 * KIB] = nvpool_pointer(nvpool_root(pool, CELLS * sizeof *cells));
  *source = TOTAL;
  for (long count = 1;; count++) {
    nvbegin();
    --*source, ++cells[scramble(count) % (1 + count / 100) % CELLS][0];
    nvend();
    if (count % 100 != 0) continue;
    CHECK(nvsync() == 0);
    printf("%ld\n", count), fflush(stdout);
  }
}

static void count_transfers(void) {
  CHECK((home = petamem_main_init()) >= 0);
  attach(nvpool_open("cells"));
  long(*cells)[32 * KIB] = nvpool_pointer(nvpool_root(pool, CELLS * sizeof *cells));
  long count = 0;
  for (size_t i = 0; i < CELLS; i++) count += cells[i][0];
  CHECK(count + *(long*)named("source") == TOTAL);
  printf("%ld\n", count);
}

int main(int argc, char** argv) {
  static const struct test_case cases[] = {CASE(litter), CASE(verify), CASE(verify_collected), CASE(transfer),
                                           CASE(count_transfers)};
  return run_case(argc > 1 ? argv[1] : NULL, cases, COUNT(cases));
}

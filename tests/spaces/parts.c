/* parts COMMAND...: a heap, a second space and two pools, whose contents follow from a version's number.
 *
 *   write N   gives them all version N, and makes what is missing
 *   show      verifies them, and prints the versions of the heap, both spaces and both pools, or - for none
 *   kill      kills the second space
 *   destroy NAME, create NAME   a pool
 */
#include <nvpool.h>
#include <petamem.h>

#include "../support/check.h"

enum { ITEMS = 40 };

struct root {
  long version;
  uintptr_t data; /* A pointer in a space, and an id in a pool. */
};

static const char* const pools[] = {"first", "second"};

static size_t size_of(long version) { return (size_t)(version % 3) * 400 * KIB + 100; }

/* Some are too long for a name's record. */
static const char* item_name(long version, int item) {
  static char name[200];
  snprintf(name, sizeof name, "%ld %0*d", version, 1 + 3 * item, item);
  return name;
}

static int items_in(long version) { return version % 2 != 0 ? ITEMS : ITEMS / 4; }

static void write_space(int space, long version) {
  CHECK(petamem_switch_ams(petamem_get_id(), space) == 0);
  struct root* root = petamem_malloc("root", space, sizeof *root);
  for (int i = 0; root->version != 0 && i < items_in(root->version); i++)
    CHECK(petamem_free(item_name(root->version, i), NULL) == 0);
  if (root->version != 0) CHECK(petamem_free(NULL, (void*)root->data) == 0);
  *root = (struct root){version, (uintptr_t)petamem_malloc(NULL, space, size_of(version))};
  fill_pattern((void*)root->data, size_of(version), version + space);
  for (int i = 0; i < items_in(version); i++)
    fill_pattern(petamem_malloc(item_name(version, i), space, 100), 100, i);
}

static void show_space(int space) {
  void* found;
  if (petamem_switch_ams(petamem_get_id(), space) != 0) return (void)printf(" -");
  CHECK(petamem_recover_var("root", space, sizeof(struct root), &found) == 0);
  const struct root* root = found;
  CHECK(has_pattern((void*)root->data, size_of(root->version), root->version + space));
  for (int i = 0; i < items_in(root->version); i++)
    CHECK(petamem_recover_var(item_name(root->version, i), space, 100, &found) == 0 &&
          has_pattern(found, 100, i));
  CHECK_ERRNO(petamem_recover_var(item_name(root->version + 1, 0), space, 100, &found) != 0, ENOENT);
  printf(" %ld", root->version);
}

static void write_pool(const char* name, long version) {
  nvpool* pool = nvpool_open(name);
  if (!pool) pool = nvpool_create(name, 16 * MIB);
  NVPOOL_SCOPE(attached, pool, NVPOOL_READ_WRITE);
  struct root* root = nvpool_pointer(nvpool_root(pool, sizeof *root));
  CHECK(nvpool_free(root->data) == 0);
  *root = (struct root){version, nvpool_alloc(pool, size_of(version))};
  fill_pattern(nvpool_pointer(root->data), size_of(version), version + name[0]);
}

static void show_pool(const char* name) {
  nvpool* pool = nvpool_open(name);
  if (!pool) return (void)printf(" -");
  NVPOOL_SCOPE(attached, pool, NVPOOL_READ_WRITE);
  const struct root* root = nvpool_pointer(nvpool_root(pool, sizeof *root));
  CHECK(root->version == 0 ||
        has_pattern(nvpool_pointer(root->data), size_of(root->version), root->version + name[0]));
  printf(" %ld", root->version);
}

static void write_all(long version) {
  int* ids;
  if (petamem_recover(&ids) < 2) CHECK(petamem_create() == 1);
  free(ids);
  *(long*)nvmalloc(sizeof version, "version") = version;
  for (int i = 0; i < 2; i++) {
    write_space(i, version);
    write_pool(pools[i], version);
  }
}

static void show_all(void) {
  printf("%ld", *(long*)nvlookup("version"));
  for (int i = 0; i < 2; i++) show_space(i);
  for (int i = 0; i < 2; i++) show_pool(pools[i]);
}

int main(int argc, char** argv) {
  CHECK(petamem_main_init() == 0);
  for (int i = 1; i < argc; i++) {
    const char* command = argv[i];
    if (strcmp(command, "write") == 0) write_all(atol(argv[++i]));
    if (strcmp(command, "show") == 0) show_all();
    if (strcmp(command, "kill") == 0) CHECK(petamem_kill(1) == 0);
    if (strcmp(command, "destroy") == 0) CHECK(nvpool_destroy(argv[++i]) == 0);
    if (strcmp(command, "create") == 0) CHECK(nvpool_create(argv[++i], MIB) != NULL);
  }
  return 0;
}

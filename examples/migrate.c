/* Migrates a table from one layout to the next, and can be killed at any moment while it does.
 *
 *   migrate old    the old release: makes the table in layout 1, and audits it
 *   migrate new    the new release: migrates it to layout 2 if it must, and audits it
 *
 * The new table is built under another name, a batch to a region, so the next run goes on where a crash left
 * off. One nvrename() then puts it in the old one's place. From there on, the old release refuses the store.
 */
#include <errno.h>
#include <nvthreads.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { ROWS = 1000000, BATCH = 10000 };

struct table_1 {
  struct {
    int32_t id;
    int32_t cents;
  } rows[ROWS];
};

struct table_2 {
  struct {
    int64_t id;
    int64_t cents;
    char currency[4];
  } rows[ROWS];
  long rows_migrated;
};

static void* or_exit(void* object) {
  if (object) return object;
  fprintf(stderr, "migrate: %s\n",
          errno == EPROTO ? "the table has another layout than this release knows" : strerror(errno));
  exit(1);
}

static int audit(int layout, long wrong) {
  printf("layout %d: %d rows, %ld wrong\n", layout, ROWS, wrong);
  return wrong != 0;
}

static int old_release(void) {
  nvbegin();
  bool is_new = !nvlookup_versioned("table", 1);
  struct table_1* table = or_exit(nvmalloc_versioned(sizeof *table, "table", 1));
  for (int i = 0; is_new && i < ROWS; i++) table->rows[i].id = i, table->rows[i].cents = i % 997;
  nvend();

  long wrong = 0;
  for (int i = 0; i < ROWS; i++) wrong += table->rows[i].id != i || table->rows[i].cents != i % 997;
  return audit(1, wrong);
}

static void migrate(const struct table_1* old) {
  struct table_2* next = or_exit(nvmalloc_versioned(sizeof *next, "table.next", 2));
  printf("migrating from row %ld\n", next->rows_migrated);
  fflush(stdout);
  while (next->rows_migrated < ROWS) {
    nvbegin();
    for (long i = next->rows_migrated; i < next->rows_migrated + BATCH; i++) {
      next->rows[i].id = old->rows[i].id;
      next->rows[i].cents = old->rows[i].cents;
      strcpy(next->rows[i].currency, "EUR");
    }
    next->rows_migrated += BATCH;
    nvend();
  }
  if (nvrename("table.next", "table") != 0 || nvsync() != 0)
    or_exit(NULL); /* The rename frees the old table. */
}

static int new_release(void) {
  struct nvobject found;
  if (nvdescribe("table", &found) == 0 && found.version == 1) migrate(found.address);
  const struct table_2* table = or_exit(nvlookup_versioned("table", 2));

  long wrong = 0;
  for (int i = 0; i < ROWS; i++)
    wrong += table->rows[i].id != i || table->rows[i].cents != i % 997 ||
             strcmp(table->rows[i].currency, "EUR") != 0;
  return audit(2, wrong);
}

int main(int argc, char** argv) {
  if (argc == 2 && strcmp(argv[1], "old") == 0) return old_release();
  if (argc == 2 && strcmp(argv[1], "new") == 0) return new_release();
  fputs("usage: migrate old|new\n", stderr);
  return 2;
}

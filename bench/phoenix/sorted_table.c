#include "sorted_table.h"

enum { FIRST_CAPACITY = 2000 };

struct table new_table(void) {
  return (struct table){allocate(FIRST_CAPACITY, sizeof(struct entry)), 0, FIRST_CAPACITY};
}

struct entry* find_or_insert(struct table* table, const char* key) {
  size_t low = 0, high = table->length;
  while (low < high) {
    size_t middle = (low + high) / 2;
    int order = strcmp(key, table->entries[middle].key);
    if (order == 0) return &table->entries[middle];
    if (order < 0) {
      high = middle;
    } else {
      low = middle + 1;
    }
  }

  if (table->length == table->capacity) {
    table->capacity *= 2;
    table->entries = reallocate(table->entries, table->capacity, sizeof(struct entry));
  }
  struct entry* entry = &table->entries[low];
  memmove(entry + 1, entry, (table->length++ - low) * sizeof *entry);
  *entry = (struct entry){.key = key};
  return entry;
}

struct merge {
  struct table left, right, result;
  combine_function* combine;
};

static void* merge_pair(void* argument) {
  struct merge* merge = argument;
  const struct entry *left = merge->left.entries, *left_end = left + merge->left.length;
  const struct entry *right = merge->right.entries, *right_end = right + merge->right.length;
  struct entry* out = merge->result.entries;
  for (; left < left_end || right < right_end; out++) {
    int order = left == left_end ? 1 : right == right_end ? -1 : strcmp(left->key, right->key);
    *out = order <= 0 ? *left++ : *right++;
    if (order == 0) merge->combine(out, right++);
  }
  merge->result.length = out - merge->result.entries;
  free(merge->left.entries);
  free(merge->right.entries);
  return NULL;
}

struct table merge_tables(struct table* tables, int count, combine_function* combine) {
  for (; count > 1; count = (count + 1) / 2) {
    int pairs = count / 2;
    struct merge* merges = allocate(pairs, sizeof *merges);
    for (int i = 0; i < pairs; i++) {
      struct table left = tables[2 * i], right = tables[2 * i + 1];
      size_t capacity = left.length + right.length + 1;
      merges[i] =
          (struct merge){left, right, {allocate(capacity, sizeof(struct entry)), 0, capacity}, combine};
    }
    run_threads(pairs, merge_pair, merges, sizeof *merges);
    for (int i = 0; i < pairs; i++) tables[i] = merges[i].result;
    if (count % 2) tables[pairs] = tables[count - 1];
    free(merges);
  }
  return tables[0];
}

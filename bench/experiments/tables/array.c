/* An array, in which an update is the write of two words and nothing else. */
#include "table.h"

static struct value* values;
static uint64_t length;

void table_open(uint64_t keys, uint64_t entries) {
  (void)entries;
  length = keys;
  values = open_root(length * sizeof *values, 0);
}

void table_add(uint64_t key, uint64_t amount) {
  const struct value sum = added(values[key], amount);
  put(&values[key], &sum, sizeof sum);
}

uint64_t table_digest(void) {
  uint64_t digest = 0;
  for (uint64_t key = 0; key < length; key++) digest += entry_digest(key, values[key]);
  return digest;
}

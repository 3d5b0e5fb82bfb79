/* A map from keys to two words. Each file of this folder is one structure, chosen when linking. */
#pragma once

#include "../memory/memory.h"

struct value {
  uint64_t count, sum;
};

/* Keys are below `keys`, and at most `entries` of them will be used. */
void table_open(uint64_t keys, uint64_t entries);

/* Inside an update: adds to the key's value, which starts as zero. Additions commute, so the result does not
 * depend on the order in which threads get the lock. */
void table_add(uint64_t key, uint64_t amount);

/* The sum of entry_digest() over the entries. It reads the whole structure. */
uint64_t table_digest(void);

static inline struct value added(struct value value, uint64_t amount) {
  return (struct value){value.count + 1, value.sum + amount};
}

static inline uint64_t entry_digest(uint64_t key, struct value value) {
  return value.count == 0 ? 0 : mix(mix(mix(key) ^ value.count) ^ value.sum);
}

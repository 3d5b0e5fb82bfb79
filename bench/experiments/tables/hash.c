/* A chained hash table that allocates each entry. It has a bucket for each entry, so it never grows. */
#include "map.h"

struct entry {
  reference next;
  uint64_t key;
  struct value value;
};

static reference* buckets;
static uint64_t bucket_count;

void table_open(uint64_t keys, uint64_t entries) {
  (void)keys;
  bucket_count = entries;
  buckets = open_root(bucket_count * sizeof *buckets, entries * sizeof(struct entry));
}

void table_add(uint64_t key, uint64_t amount) {
  reference* bucket = &buckets[below(mix(key), bucket_count)];
  for (reference at = *bucket; at;) {
    struct entry* entry = follow(at);
    if (entry->key == key) {
      const struct value sum = added(entry->value, amount);
      put(&entry->value, &sum, sizeof sum);
      return;
    }
    at = entry->next;
  }
  const reference fresh = new_object(sizeof(struct entry));
  *(struct entry*)follow(fresh) = (struct entry){*bucket, key, {1, amount}};
  put(bucket, &fresh, sizeof fresh);
}

static reference* link_to(uint64_t key) {
  reference* link = &buckets[below(mix(key), bucket_count)];
  while (*link && ((struct entry*)follow(*link))->key != key) link = &((struct entry*)follow(*link))->next;
  return link;
}

const struct value* table_find(uint64_t key) {
  const reference at = *link_to(key);
  return at ? &((struct entry*)follow(at))->value : NULL;
}

void table_remove(uint64_t key) {
  reference* link = link_to(key);
  const reference old = *link;
  put(link, &((struct entry*)follow(old))->next, sizeof *link);
  free_object(old);
}

uint64_t table_digest(void) {
  uint64_t digest = 0;
  for (uint64_t b = 0; b < bucket_count; b++) {
    for (reference at = buckets[b]; at;) {
      const struct entry* entry = follow(at);
      digest += entry_digest(entry->key, entry->value);
      at = entry->next;
    }
  }
  return digest;
}

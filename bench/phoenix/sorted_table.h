/* The table that word_count and reverse_index build in each thread: an array kept in order of its keys, so
 * that an insertion rewrites all that follows it. Keys point into the input. */
#pragma once

#include "../common/bench.h"

struct entry {
  const char* key;
  union {
    size_t count;
    void* list;
  };
};

struct table {
  struct entry* entries;
  size_t length, capacity;
};

typedef void combine_function(struct entry* into, const struct entry* from);

struct table new_table(void);

/* A new entry is zero but for its key. The result is valid until the next call. */
struct entry* find_or_insert(struct table* table, const char* key);

/* Merges in rounds, with a new thread for each pair, and frees the tables' entries. */
struct table merge_tables(struct table* tables, int count, combine_function* combine);

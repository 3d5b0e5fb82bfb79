/* The half of kv.c that needs the pool: a chained hash table. It links by ids, because the pool moves. */
#pragma once

#include <nvpool.h>
#include <stdlib.h>

#include "kv_requests.h"

enum { BUCKETS = 1 << 16, POOL_BYTES = 1 << 28 };

/* It is allocated only as far as its value goes. */
struct entry {
  nvpool_id next;
  char key[KEY_MAX + 1];
  struct value value;
};

struct table {
  nvpool* pool;
  nvpool_id buckets;
  /* A page's first plain store after each attach costs a fault, and nvwrite() costs none. */
  void (*write)(void* to, const void* from, size_t size);
};

static inline void require(bool succeeded, const char* what) {
  if (succeeded) return;
  perror(what);
  _Exit(1); /* Unlike exit(), this loses the unfinished region. */
}

static inline struct table open_table(void (*write)(void*, const void*, size_t)) {
  nvpool* pool = nvpool_open("kv");
  if (!pool) pool = nvpool_create("kv", POOL_BYTES);
  require(pool, "kv: nvpool_create");
  const nvpool_id buckets = nvpool_root(pool, BUCKETS * sizeof(nvpool_id));
  require(buckets, "kv: nvpool_root");
  return (struct table){pool, buckets, write};
}

static inline size_t bytes_of(const struct value* value) {
  return offsetof(struct value, bytes) + value->size;
}

static inline uint32_t hash_of(const char* key) {
  uint32_t hash = 2166136261;
  while (*key) hash = (hash ^ (unsigned char)*key++) * 16777619;
  return hash;
}

static inline void insert_entry(const struct table* table, nvpool_id* link, const struct request* request) {
  const nvpool_id id = nvpool_alloc(table->pool, offsetof(struct entry, value) + bytes_of(&request->value));
  struct entry* entry = nvpool_pointer(id);
  require(entry, "kv: nvpool_alloc");
  table->write(&entry->next, link, sizeof *link);
  table->write(entry->key, request->key, sizeof entry->key);
  table->write(&entry->value, &request->value, bytes_of(&request->value));
  table->write(link, &id, sizeof id);
}

static inline void apply_request(const struct table* table, struct request* request) {
  nvpool_id* link = (nvpool_id*)nvpool_pointer(table->buckets) + hash_of(request->key) % BUCKETS;
  struct entry* entry;
  while ((entry = nvpool_pointer(*link)) && strcmp(entry->key, request->key) != 0) link = &entry->next;
  request->found = entry;
  if (request->verb == GET) {
    if (entry) memcpy(&request->value, &entry->value, bytes_of(&entry->value));
  } else if (request->verb == SET && entry && entry->value.size == request->value.size) {
    table->write(&entry->value, &request->value, bytes_of(&request->value));
  } else {
    if (entry) {
      const nvpool_id old = *link;
      table->write(link, &entry->next, sizeof *link);
      nvpool_free(old);
    }
    if (request->verb == SET) insert_entry(table, link, request);
  }
}

/* The pool must be attached. */
static inline void apply_requests(const struct table* table, struct request* batch, size_t count) {
  nvbegin();
  for (size_t i = 0; i < count; i++)
    if (batch[i].verb != INVALID) apply_request(table, &batch[i]);
  nvend();
}

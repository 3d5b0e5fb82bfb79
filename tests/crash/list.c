/* A crash workload of chained locks: a sorted list, walked hand over hand. A step adds its key if that is
 * absent and removes it if not, so it allocates or frees inside its region. See workload.h. */
#include "workload.h"

enum { KEYS = 48 };

struct node {
  pthread_mutex_t lock;
  struct node* next;
  uint64_t key;
};

static struct list {
  uint64_t steps[WORKERS];
  struct node head;
} * list;

static uint64_t key_of(int worker, uint64_t step) { return step_seed(worker, step) % KEYS; }

/* Follows the node in its block. Mostly small size classes, and a few blocks of several pages. */
static size_t payload_size(uint64_t key) { return key % 12 == 0 ? 2 * PAGE + key : 24 * key; }

static void find_or_create(void) {
  CHECK((list = nvmalloc(sizeof *list, "list"))); /* A mutex of zeroes is an initialised one. */
}

static uint64_t steps_made(int worker) { return list->steps[worker]; }

static void insert_after(struct node* previous, uint64_t key) {
  struct node* node = nvmalloc(sizeof *node + payload_size(key), NULL);
  CHECK(node && is_zero(node, sizeof *node + payload_size(key)));
  CHECK(pthread_mutex_init(&node->lock, NULL) == 0);
  node->key = key;
  node->next = previous->next;
  fill_pattern(node + 1, payload_size(key), key);
  previous->next = node;
}

/* Nobody can be waiting for the node's lock: they would have to hold its predecessor's. */
static void remove_after(struct node* previous) {
  struct node* node = previous->next;
  CHECK(pthread_mutex_lock(&node->lock) == 0);
  previous->next = node->next;
  CHECK(pthread_mutex_unlock(&node->lock) == 0);
  CHECK(pthread_mutex_destroy(&node->lock) == 0);
  nvfree(node);
}

static void make_step(int worker, uint64_t step) {
  uint64_t key = key_of(worker, step);
  struct node* held = &list->head;
  CHECK(pthread_mutex_lock(&held->lock) == 0);
  list->steps[worker]++; /* Published by the first unlock, long before the change that it counts. */
  while (held->next && held->next->key < key) {
    struct node* next = held->next;
    CHECK(pthread_mutex_lock(&next->lock) == 0);
    CHECK(pthread_mutex_unlock(&held->lock) == 0);
    held = next;
  }
  if (held->next && held->next->key == key)
    remove_after(held);
  else
    insert_after(held, key);
  CHECK(pthread_mutex_unlock(&held->lock) == 0);
}

static uint64_t audit_and_count_blocks(void) {
  bool present[KEYS] = {false};
  for (int w = 0; w < WORKERS; w++)
    for (uint64_t step = 1; step <= steps_made(w); step++) present[key_of(w, step)] ^= true;

  uint64_t blocks = 1;
  const struct node* node = list->head.next;
  for (uint64_t key = 0; key < KEYS; key++) {
    if (!present[key]) continue;
    CHECK(node && node->key == key);
    CHECK(has_pattern(node + 1, payload_size(key), key));
    node = node->next;
    blocks++;
  }
  CHECK(node == NULL);
  return blocks;
}

int main(int argc, char** argv) { return run_workload(argc, argv); }

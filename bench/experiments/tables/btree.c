/* A B+tree that splits full nodes on the way down. It announces only the bytes that it changes, since an undo
 * log pays for each. */
#include <stdbool.h>
#include <string.h>

#include "map.h"

/* A node then fits in 512 bytes with libpmemobj's header. */
enum { FANOUT = 20 };

/* In an inner node, `key` is the least key that the child may hold. */
struct slot {
  uint64_t key;
  union {
    struct value value;
    reference child;
  };
};

struct node {
  uint32_t used;
  bool is_leaf;
  reference next_leaf;
  struct slot slots[FANOUT];
};

static reference* root;

static void set_reference(reference* place, reference target) { put(place, &target, sizeof target); }

static void set_used(struct node* node, uint32_t used) { put(&node->used, &used, sizeof used); }

static uint32_t slots_up_to(const struct node* node, uint64_t key) {
  uint32_t count = 0;
  while (count < node->used && node->slots[count].key <= key) count++;
  return count;
}

static void insert_slot(struct node* node, uint32_t at, struct slot slot) {
  const size_t moved = (node->used - at) * sizeof slot;
  struct slot tail[FANOUT];
  tail[0] = slot;
  memcpy(&tail[1], &node->slots[at], moved);
  put(&node->slots[at], tail, sizeof slot + moved);
  set_used(node, node->used + 1);
}

static void split_child(struct node* parent, uint32_t at) {
  struct node* left = follow(parent->slots[at].child);
  const reference fresh = new_object(sizeof *left);
  struct node* right = follow(fresh);
  right->used = FANOUT / 2;
  right->is_leaf = left->is_leaf;
  right->next_leaf = left->next_leaf;
  memcpy(right->slots, &left->slots[FANOUT / 2], sizeof left->slots / 2);
  set_used(left, FANOUT / 2);
  if (left->is_leaf) set_reference(&left->next_leaf, fresh);
  insert_slot(parent, at + 1, (struct slot){.key = right->slots[0].key, .child = fresh});
}

static bool is_full(reference node) { return ((const struct node*)follow(node))->used == FANOUT; }

static void add_level(void) {
  const reference fresh = new_object(sizeof(struct node));
  *(struct node*)follow(fresh) = (struct node){.used = 1, .slots = {{.key = 0, .child = *root}}};
  set_reference(root, fresh);
}

void table_open(uint64_t keys, uint64_t entries) {
  (void)keys;
  root = open_root(sizeof *root, entries * sizeof(struct slot));
  begin_update();
  set_reference(root, new_object(sizeof(struct node)));
  ((struct node*)follow(*root))->is_leaf = true;
  end_update();
}

void table_add(uint64_t key, uint64_t amount) {
  if (is_full(*root)) add_level();
  struct node* node = follow(*root);
  while (!node->is_leaf) {
    uint32_t at = slots_up_to(node, key) - 1;
    if (is_full(node->slots[at].child)) {
      split_child(node, at);
      if (node->slots[at + 1].key <= key) at++;
    }
    node = follow(node->slots[at].child);
  }
  const uint32_t after = slots_up_to(node, key);
  if (after > 0 && node->slots[after - 1].key == key) {
    struct value* value = &node->slots[after - 1].value;
    const struct value sum = added(*value, amount);
    put(value, &sum, sizeof sum);
  } else {
    insert_slot(node, after, (struct slot){.key = key, .value = {1, amount}});
  }
}

static struct node* leaf_for(uint64_t key) {
  struct node* node = follow(*root);
  while (!node->is_leaf) node = follow(node->slots[slots_up_to(node, key) - 1].child);
  return node;
}

const struct value* table_find(uint64_t key) {
  const struct node* leaf = leaf_for(key);
  const uint32_t after = slots_up_to(leaf, key);
  return after > 0 && leaf->slots[after - 1].key == key ? &leaf->slots[after - 1].value : NULL;
}

/* Leaves are never merged, as in many databases. */
void table_remove(uint64_t key) {
  struct node* leaf = leaf_for(key);
  const uint32_t after = slots_up_to(leaf, key);
  const size_t moved = (leaf->used - after) * sizeof(struct slot);
  struct slot tail[FANOUT];
  memcpy(tail, &leaf->slots[after], moved);
  if (moved > 0) put(&leaf->slots[after - 1], tail, moved);
  set_used(leaf, leaf->used - 1);
}

uint64_t table_digest(void) {
  const struct node* node = follow(*root);
  while (!node->is_leaf) node = follow(node->slots[0].child);
  for (uint64_t digest = 0, least = 0;; node = follow(node->next_leaf)) {
    for (const struct slot* slot = node->slots; slot < node->slots + node->used; slot++) {
      if (slot->key < least) fail("the B+tree's keys are out of order");
      least = slot->key + 1;
      digest += entry_digest(slot->key, slot->value);
    }
    if (!node->next_leaf) return digest;
  }
}

/* A search tree that is recovered from one root.
 *
 *   tree [KEYS]    checks the tree that earlier runs left, then adds that many keys
 *
 * Only the root has a name. Persistent memory comes back at the same address, so the nodes are found again
 * through plain pointers. A node is allocated in the region that links it, so a crash leaks nothing.
 */
#include <nvthreads.h>
#include <pthread.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

enum { THREADS = 2, ROUND = 2000 };

struct node {
  uint64_t key;
  struct node *left, *right;
};

struct tree {
  struct node* top;
  long size;
};

static struct tree* tree;
static pthread_mutex_t tree_lock = PTHREAD_MUTEX_INITIALIZER;

static void* allocate(size_t size, const char* name) {
  void* object = nvmalloc(size, name);
  if (!object) {
    perror("tree: nvmalloc");
    abort(); /* Unlike exit(), this loses the caller's unfinished region. */
  }
  return object;
}

static void add_key(void) {
  pthread_mutex_lock(&tree_lock);
  tree->size++;
  uint64_t key = tree->size * 0x9e3779b97f4a7c15; /* Distinct and well spread, so the tree stays shallow. */
  struct node** link = &tree->top;
  while (*link) link = key < (*link)->key ? &(*link)->left : &(*link)->right;
  *link = allocate(sizeof **link, NULL);
  (*link)->key = key;
  pthread_mutex_unlock(&tree_lock);
}

static void* add_keys(void* unused) {
  for (int i = 0; i < ROUND / THREADS; i++) add_key();
  return unused;
}

/* Counts the nodes that are where their keys belong. */
static long count(const struct node* node, uint64_t low, uint64_t high) {
  if (!node || node->key < low || node->key > high) return 0;
  return 1 + count(node->left, low, node->key - 1) + count(node->right, node->key + 1, high);
}

static void check(const char* occasion) {
  long reachable = count(tree->top, 0, UINT64_MAX);
  printf("%s: %ld keys, %ld reachable\n", occasion, tree->size, reachable);
  fflush(stdout);
  if (reachable != tree->size) exit(1);
}

int main(int argc, char** argv) {
  long keys = argc > 1 ? atol(argv[1]) : 10L * ROUND;

  tree = allocate(sizeof *tree, "tree"); /* The old tree if there is one; else zeroes, an empty tree. */
  check(nvcrashed() ? "recovered" : "opened");

  for (long added = 0; added < keys; added += ROUND) {
    pthread_t threads[THREADS];
    for (int i = 0; i < THREADS; i++) pthread_create(&threads[i], NULL, add_keys, NULL);
    for (int i = 0; i < THREADS; i++) pthread_join(threads[i], NULL);
    check("grown");
  }
  return 0;
}

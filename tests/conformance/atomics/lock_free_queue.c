// Producers hand malloc'ed nodes to a consumer through a lock-free queue.
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>

#include "../common/check.h"
#include "../common/heap.h"
#include "../common/threading.h"

enum { kProducers = 3, kItems = 5000 };

struct node {
  struct node* _Atomic next;
  long producer;
  long sequence;
};
static struct node* _Atomic tail;

static void* produce(void* producer) {
  for (long i = 0; i < kItems; i++) {
    struct node* node = allocate(sizeof *node);
    node->producer = (long)producer;
    node->sequence = i;
    struct node* previous = atomic_exchange(&tail, node);
    atomic_store_explicit(&previous->next, node, memory_order_release);
  }
  return NULL;
}

static void* consume(void* first) {
  long expected[kProducers] = {0};
  struct node* head = first;
  for (int i = 0; i < kProducers * kItems; i++) {
    struct node* next;
    while ((next = atomic_load_explicit(&head->next, memory_order_acquire)) == NULL) continue;
    CHECK_EQ(next->sequence, expected[next->producer]++);
    free(head);
    head = next;
  }
  return NULL;
}

int main(void) {
  tail = allocate(sizeof(struct node));
  pthread_t consumer = start_thread(consume, tail);
  run_in_threads(kProducers, produce);
  join_thread(consumer);
}

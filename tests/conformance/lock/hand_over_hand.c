// Threads walk a malloc'ed list with chained locks, so that some lock is always held, and no update is lost.
#include <pthread.h>

#include "../common/check.h"
#include "../common/heap.h"
#include "../common/threading.h"

enum { kNodes = 20, kThreads = 4, kWalks = 50 };

struct node {
  pthread_mutex_t mutex;
  struct node* next;
  long visits;
};
static struct node* head;

static void* walk(void* unused) {
  for (int i = 0; i < kWalks; i++) {
    CHECK_OK(pthread_mutex_lock(&head->mutex));
    // Nobody can overtake, so every node has had the same number of visits.
    long place = head->visits;
    for (struct node *node = head, *next; node != NULL; node = next) {
      CHECK_EQ(node->visits++, place);
      next = node->next;
      if (next != NULL) CHECK_OK(pthread_mutex_lock(&next->mutex));
      CHECK_OK(pthread_mutex_unlock(&node->mutex));
    }
  }
  return unused;
}

int main(void) {
  for (int i = 0; i < kNodes; i++) {
    struct node* node = allocate(sizeof *node);
    CHECK_OK(pthread_mutex_init(&node->mutex, NULL));
    node->next = head;
    head = node;
  }
  run_in_threads(kThreads, walk);
  for (struct node* node = head; node != NULL; node = node->next) CHECK_EQ(node->visits, kThreads * kWalks);
}

#include "queue.h"

#include "../common/bench.h"

struct queue {
  pthread_mutex_t lock;
  pthread_cond_t has_items, has_room;
  size_t capacity, put, taken;
  int producers;
  void** ring;
};

struct queue* queue_new(size_t capacity, int producers) {
  struct queue* queue = allocate(1, sizeof *queue);
  *queue =
      (struct queue){.capacity = capacity, .producers = producers, .ring = allocate(capacity, sizeof(void*))};
  pthread_mutex_init(&queue->lock, NULL);
  pthread_cond_init(&queue->has_items, NULL);
  pthread_cond_init(&queue->has_room, NULL);
  return queue;
}

void queue_free(struct queue* queue) {
  pthread_mutex_destroy(&queue->lock);
  pthread_cond_destroy(&queue->has_items);
  pthread_cond_destroy(&queue->has_room);
  free(queue->ring);
  free(queue);
}

static bool is_full(const struct queue* queue) { return queue->put - queue->taken == queue->capacity; }

static bool is_empty(const struct queue* queue) { return queue->put == queue->taken; }

void queue_put(struct queue* queue, void* const* items, size_t count) {
  for (size_t done = 0; done < count;) {
    pthread_mutex_lock(&queue->lock);
    while (is_full(queue)) pthread_cond_wait(&queue->has_room, &queue->lock);
    while (done < count && !is_full(queue)) queue->ring[queue->put++ % queue->capacity] = items[done++];
    pthread_cond_signal(&queue->has_items);
    pthread_mutex_unlock(&queue->lock);
  }
}

void queue_leave(struct queue* queue) {
  pthread_mutex_lock(&queue->lock);
  if (--queue->producers == 0) pthread_cond_broadcast(&queue->has_items);
  pthread_mutex_unlock(&queue->lock);
}

size_t queue_take(struct queue* queue, void** items, size_t most) {
  size_t count = 0;
  pthread_mutex_lock(&queue->lock);
  while (is_empty(queue) && queue->producers > 0) pthread_cond_wait(&queue->has_items, &queue->lock);
  while (count < most && !is_empty(queue)) items[count++] = queue->ring[queue->taken++ % queue->capacity];
  pthread_cond_signal(&queue->has_room);
  pthread_mutex_unlock(&queue->lock);
  return count;
}

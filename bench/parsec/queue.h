/* The bounded queue between two stages of a pipeline: a ring on the heap, a mutex and two condition
 * variables. */
#pragma once

#include <stddef.h>

struct queue;

/* The queue ends when it is empty and each of its producers has called queue_leave. */
struct queue* queue_new(size_t capacity, int producers);
void queue_free(struct queue* queue);

void queue_put(struct queue* queue, void* const* items, size_t count);
void queue_leave(struct queue* queue);

/* Waits for at least one item. Returns 0 when the queue has ended. */
size_t queue_take(struct queue* queue, void** items, size_t most);

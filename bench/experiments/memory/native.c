/* Plain memory: the reference for every result, and the floor for every time. */
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#include "memory.h"

uintptr_t reference_base;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

void* open_root(size_t size, size_t growth) {
  (void)growth;
  return map_volatile(size);
}

void begin_update(void) { pthread_mutex_lock(&lock); }

void end_update(void) { pthread_mutex_unlock(&lock); }

void put(void* to, const void* from, size_t size) { memcpy(to, from, size); }

reference new_object(size_t size) { return (reference)allocate_zeroed(1, size); }

void free_object(reference object) { free(follow(object)); }

void make_durable(void) {}

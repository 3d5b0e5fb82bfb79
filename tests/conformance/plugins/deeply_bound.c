// For RTLD_DEEPBIND: uses the program's blocks and locks, and starts a thread in its constructor.
#include <pthread.h>
#include <stdlib.h>

static long from_thread;

static void* set(void* value) {
  from_thread = (long)value;
  return NULL;
}

__attribute__((constructor)) static void start_thread(void) {
  pthread_t thread;
  if (pthread_create(&thread, NULL, set, (void*)42) == 0) pthread_join(thread, NULL);
}

long value_from_thread(void) { return from_thread; }

void* grow(void* block, size_t size) { return realloc(block, size); }

void drop(void* block) { free(block); }

void add_one(pthread_mutex_t* mutex, long* count) {
  pthread_mutex_lock(mutex);
  ++*count;
  pthread_mutex_unlock(mutex);
}

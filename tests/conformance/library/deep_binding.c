// A plug-in that is loaded with RTLD_DEEPBIND shares the program's allocator, locks and threads, and so does
// what is looked up in the C library by name.
#include <dlfcn.h>

#include "../common/check.h"
#include "../common/heap.h"
#include "../common/threading.h"

enum { kThreads = 3, kRounds = 300 };

static void* plugin;
static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static long* count;

static void* add(void* unused) {
  void (*add_one)(pthread_mutex_t*, long*) = dlsym(plugin, "add_one");
  for (int i = 0; i < kRounds; i++) add_one(&mutex, count);
  return unused;
}

int main(void) {
  plugin = dlopen("deeply_bound.so", RTLD_LAZY | RTLD_DEEPBIND);
  CHECK(plugin != NULL);
  long (*value_from_thread)(void) = dlsym(plugin, "value_from_thread");
  CHECK_EQ(value_from_thread(), 42);

  void* (*grow)(void*, size_t) = dlsym(plugin, "grow");
  char* text = grow(strcpy(allocate(100), "kept"), 5000);
  CHECK_OK(strcmp(text, "kept"));
  free(text);
  void (*drop)(void*) = dlsym(plugin, "drop");
  drop(allocate(100));

  count = allocate(sizeof *count);
  run_in_threads(kThreads, add);
  CHECK_EQ(*count, kThreads * kRounds);

  void (*release)(void*) = dlsym(dlopen("libc.so.6", RTLD_NOW), "free");
  release(count);
}

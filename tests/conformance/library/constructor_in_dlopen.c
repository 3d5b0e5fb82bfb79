// A library that a worker loads starts threads in its constructor, while the loader's lock is held.
#include <dlfcn.h>

#include "../common/check.h"
#include "../common/threading.h"

static void* load(void* name) {
  void* library = dlopen(name, RTLD_NOW);
  CHECK(library != NULL);
  return library;
}

int main(void) {
  void* library = run_in_thread(load, "early_threads.so");
  int (*ask)(int) = (int (*)(int))dlsym(library, "ask_early_thread");
  CHECK(ask != NULL);
  CHECK_EQ(ask(20), 42);
}

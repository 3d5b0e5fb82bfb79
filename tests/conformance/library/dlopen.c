// A library that a worker loads has one copy of its data and per-thread TLS, and loads afresh after dlclose.
#include <dlfcn.h>

#include "../common/check.h"
#include "../common/threading.h"

static void* library;

static int call(const char* name) {
  int (*function)(void) = (int (*)(void))dlsym(library, name);
  CHECK(function != NULL);
  return function();
}

static void* load(void* unused) {
  // Found through the program's own run path.
  library = dlopen("counter.so", RTLD_LAZY);
  CHECK(library != NULL);
  CHECK_EQ(call("count_shared"), 101);
  CHECK_EQ(call("count_own"), 11);
  return unused;
}

static void* unload(void* unused) {
  CHECK_EQ(call("count_shared"), 105);
  CHECK_OK(dlclose(library));
  return unused;
}

int main(void) {
  for (int round = 0; round < 3; round++) {
    run_in_thread(load, NULL);
    CHECK_EQ(call("count_shared"), 103);
    CHECK_EQ(call("count_own"), 11);
    run_in_thread(unload, NULL);
  }
}

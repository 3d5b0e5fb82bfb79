/* Opens its store, and then runs the main function of a library that it loads. */
#include <dlfcn.h>
#include <nvthreads.h>

#include "../support/check.h"

int main(int argc, char** argv) {
  CHECK(argc == 2 && nvmalloc(1, "host") != NULL);
  void* library = dlopen(argv[1], RTLD_NOW);
  CHECK(library != NULL);
  int (*run)(void) = (int (*)(void))dlsym(library, "main");
  CHECK(run != NULL);
  return run();
}

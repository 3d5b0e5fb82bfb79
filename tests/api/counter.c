/* Counts its own runs in a store, and prints "run N" with ", after a crash" if there was one.
 *
 *   counter          then exits
 *   counter crash    then is killed
 *   counter hold     then keeps the store until it is killed
 */
#include <nvthreads.h>

#include "../support/check.h"

int main(int argc, char** argv) {
  long* runs = nvmalloc(sizeof *runs, "runs");
  CHECK(runs);
  ++*runs;
  CHECK(nvsync() == 0);
  printf("run %ld%s\n", *runs, nvcrashed() ? ", after a crash" : "");
  fflush(stdout);
  if (argc == 1) return 0;
  if (strcmp(argv[1], "crash") == 0) crash();
  for (;;) pause();
}

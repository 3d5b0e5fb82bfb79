/* A program that brings its own default settings. */
#include <nvthreads.h>

#include "../support/check.h"

const char* nvthreads_options = "pages=shared fresh=1";

int main(void) {
  long* runs = nvmalloc(sizeof *runs, "runs");
  CHECK(runs);
  printf("run %ld\n", ++*runs);
  return 0;
}

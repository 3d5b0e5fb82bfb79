/* A program whose own default settings hold a mistake, so that it must never reach main. */
#include <nvthreads.h>
#include <stdio.h>

const char* nvthreads_options = "sync=unlock pages=privat";

int main(void) {
  puts("main ran");
  fflush(stdout);
  return nvcrashed();
}

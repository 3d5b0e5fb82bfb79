/* Counts its runs in its main space. */
#include <petamem.h>

#include "../support/check.h"

int main(void) {
  long* runs = petamem_malloc("runs", petamem_main_init(), sizeof *runs);
  CHECK(runs);
  printf("%ld\n", ++*runs);
  return 0;
}

/* A program in the style of the original NVthreads. legacy_cxx.cpp compiles the same text as C++.
 *
 *   legacy [crash]    prints "fresh" or "recovered N", then exits or is killed
 *   legacy locked     the same, but is killed after a region that has a checkpoint in it
 */
#include <nvrecovery.h>

#include "../support/check.h"

int main(int argc, char** argv) {
  long count = 0;
  if (isCrashed()) {
    unsigned long address = nvrecover(&count, sizeof count, "count");
    CHECK(address == (unsigned long)nvlookup("count") && count == *(long*)address);
#ifdef __cplusplus
    long* pointer = nvrecover(NULL, 0, "count");
    CHECK(pointer == nvlookup("count"));
#endif
    printf("recovered %ld\n", count);
  } else {
    CHECK(!nvrecover(&count, sizeof count, "count"));
    puts("fresh");
  }
  CHECK(isCrashed() == nvcrashed());
  fflush(stdout);

  long* kept = (long*)nvmalloc(sizeof *kept, "count");
  CHECK(kept && *kept == count);
  ++*kept;
  nvcheckpoint();
  if (argc == 1) return 0;

  nvbegin();
  *kept += 100;
  nvcheckpoint(); /* Inside a region this must wait for its end. */
  if (strcmp(argv[1], "locked") == 0) nvend();
  crash();
}

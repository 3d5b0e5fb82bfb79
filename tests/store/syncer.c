/* Makes a change durable, and another once its input has ended. Prints how each went. */
#include <nvthreads.h>

#include "../support/check.h"

static void change_and_sync(long* count) {
  ++*count;
  puts(nvsync() == 0 ? "synced" : strerror(errno));
  fflush(stdout);
}

int main(void) {
  long* count = nvmalloc(sizeof *count, "count");
  CHECK(count != NULL);
  change_and_sync(count);
  CHECK(getchar() == EOF);
  change_and_sync(count);
  return 0;
}

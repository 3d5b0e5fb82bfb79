// remap_file_pages reaches every thread, for a mapping from before the first thread or after.
#include <sys/mman.h>

#include "../common/check.h"
#include "../common/mappings.h"
#include "../common/servant.h"

static char* mappings[2];

static char* map_numbered_pages(void) {
  char* pages = map_shared(3 * kPage);
  for (int i = 0; i < 3; i++) pages[i * kPage] = (char)i;
  return pages;
}

static void* reverse(void* unused) {
  for (int i = 0; i < 2; i++) {
    CHECK_OK(remap_file_pages(mappings[i], kPage, 0, 2, 0));
    CHECK_OK(remap_file_pages(mappings[i] + 2 * kPage, kPage, 0, 0, 0));
  }
  return unused;
}

static void* expect_reversed(void* unused) {
  for (int i = 0; i < 2; i++)
    CHECK(mappings[i][0] == 2 && mappings[i][kPage] == 1 && mappings[i][2 * kPage] == 0);
  return unused;
}

int main(void) {
  mappings[0] = map_numbered_pages();
  // Docker's filter allows the call, but other sandboxes may not.
  if (remap_file_pages(mappings[0], kPage, 0, 0, 0) != 0) return 0;
  start_servant();
  mappings[1] = map_numbered_pages();
  run_in_thread(reverse, NULL);
  run_everywhere(expect_reversed);
}

// MADV_DONTNEED and mremap find a mapping's file though it has been closed and deleted: if it was mapped
// before the first thread, if hundreds have been mapped since, and in a forked child.
#include <sys/mman.h>
#include <sys/resource.h>

#include "../common/check.h"
#include "../common/children.h"
#include "../common/heap.h"
#include "../common/mappings.h"
#include "../common/servant.h"

enum { kOtherFiles = 600 };

// Each is the second page of a file whose pages are full of 'a', 'b' and 'c'.
struct views {
  char *written, *protected, *read_only, *shared;
};
static struct views early, crowded, forked, *views;

static char* map_second_page(int protection, int flags) {
  const int file = create_file(3 * kPage, 'c');
  CHECK(pwrite(file, "a", 1, 0) == 1 && pwrite(file, "b", 1, kPage) == 1);
  char* mapping = mmap(NULL, kPage, protection, flags, file, kPage);
  CHECK(mapping != MAP_FAILED);
  CHECK_OK(close(file));
  return mapping;
}

static struct views map_views(void) {
  const int writable = PROT_READ | PROT_WRITE;
  const struct views made = {map_second_page(writable, MAP_PRIVATE), map_second_page(writable, MAP_PRIVATE),
                             map_second_page(PROT_READ, MAP_PRIVATE), map_second_page(writable, MAP_SHARED)};
  *made.written = *made.protected = *made.shared = 'x';
  CHECK_OK(mprotect(made.protected, kPage, PROT_READ));
  return made;
}

static void grow(char** mapping) {
  *mapping = mremap(*mapping, kPage, 2 * kPage, MREMAP_MAYMOVE | MREMAP_FIXED, map_private(2 * kPage));
  CHECK(*mapping != MAP_FAILED);
}

static void* grow_all(void* unused) {
  grow(&views->written);
  grow(&views->protected);
  grow(&views->read_only);
  grow(&views->shared);
  return unused;
}

static void* expect_grown(void* unused) {
  CHECK(*views->written == 'x' && *views->protected == 'x' && *views->read_only == 'b' &&
        *views->shared == 'x');
  CHECK(views->written[kPage] == 'c' && views->protected[kPage] == 'c');
  CHECK(views->read_only[kPage] == 'c' && views->shared[kPage] == 'c');
  CHECK(can_write(views->shared + kPage) && !can_write(views->protected) && !can_write(views->read_only));
  return unused;
}

static void* drop_copies(void* unused) {
  CHECK_OK(mprotect(views->read_only, 2 * kPage, PROT_READ | PROT_WRITE));
  views->read_only[kPage] = views->written[kPage] = 'y';
  CHECK_OK(madvise(views->written, 2 * kPage, MADV_DONTNEED) |
           madvise(views->protected, kPage, MADV_DONTNEED));
  CHECK_OK(madvise(views->read_only + kPage, kPage, MADV_DONTNEED) |
           madvise(views->shared, kPage, MADV_DONTNEED));
  return unused;
}

static void* expect_files(void* unused) {
  CHECK(*views->written == 'b' && views->written[kPage] == 'c' && *views->protected == 'b');
  CHECK(views->read_only[kPage] == 'c' && *views->shared == 'x');
  return unused;
}

static void use(struct views* chosen) {
  views = chosen;
  run_in_thread(grow_all, NULL);
  run_everywhere(expect_grown);
  run_in_servant(drop_copies);
  run_everywhere(expect_files);
}

static char* neighbours;

// Two files lie side by side, with the same protection.
static void map_neighbours(void) {
  neighbours = map_private(2 * kPage);
  for (int i = 0; i < 2; i++) {
    const int file = create_file(3 * kPage, (char)('m' + i));
    map_or_fail(neighbours + i * kPage, kPage, PROT_READ, MAP_SHARED | MAP_FIXED, file);
    CHECK_OK(close(file));
  }
}

static void* expect_upper_neighbour(void* unused) {
  CHECK(all_bytes_are(neighbours, 2 * kPage, 'n'));
  return unused;
}

int main(void) {
  CHECK_OK(setrlimit(RLIMIT_NOFILE, &(struct rlimit){256, 256}));
  early = map_views();
  map_neighbours();
  start_servant();
  use(&early);
  neighbours += kPage;
  grow(&neighbours);
  run_everywhere(expect_upper_neighbour);

  crowded = map_views();
  forked = map_views();
  for (int i = 0; i < kOtherFiles; i++)
    *map_second_page(PROT_READ | PROT_WRITE, i % 2 ? MAP_SHARED : MAP_PRIVATE) = 1;
  use(&crowded);

  const pid_t child = fork_or_fail();
  if (child != 0) return exit_code_of(child);
  views = &forked;
  grow_all(NULL);
  expect_grown(NULL);
  drop_copies(NULL);
  expect_files(NULL);
}

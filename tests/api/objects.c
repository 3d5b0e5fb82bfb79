/* Cases for nvmalloc, nvrealloc, nvfree, nvlookup and nvrecover. One that calls crash() is run a second time,
 * and then checks what was recovered. */
#include <nvthreads.h>

#include "../support/check.h"

static void* allocate(size_t size, const char* name) {
  void* object = nvmalloc(size, name);
  CHECK(object && (uintptr_t)object % 16 == 0);
  return object;
}

static void* find(const char* name) {
  void* object = nvlookup(name);
  CHECK(object);
  return object;
}

static void sync_and_crash(void) {
  CHECK(nvsync() == 0);
  crash();
}

/* Each power of two up to 4 MiB, its two neighbours, and a size between it and the next. */
enum { SIZES = 4 * 22 };
static size_t size_number(int i) { return ((size_t)2 << i / 4) + (i % 4 == 3 ? 1 << i / 4 : i % 4 - 1); }

static void every_size(void) {
  void** objects = allocate(SIZES * sizeof *objects, "objects");
  for (int i = 0; i < SIZES && !nvcrashed(); i++) {
    objects[i] = allocate(size_number(i), NULL);
    CHECK(is_zero(objects[i], size_number(i)));
    fill_pattern(objects[i], size_number(i), i);
  }
  for (int i = 0; i < SIZES; i++) CHECK(has_pattern(objects[i], size_number(i), i));
  if (!nvcrashed()) sync_and_crash();
}

static void many_gigabytes(void) {
  const size_t size = 20 * GIB + 24, stride = GIB - 3;
  char* huge = allocate(size, "huge");
  if (!nvcrashed()) {
    for (size_t at = 0; at < size; at += stride) fill_pattern(huge + at, 16, at / stride);
    huge[size - 1] = 1;
    sync_and_crash();
  }
  for (size_t at = 0; at < size; at += stride) CHECK(has_pattern(huge + at, 16, at / stride));
  CHECK(huge[size - 1] == 1 && is_zero(huge + 5 * GIB + PAGE, PAGE));
}

static void existing_name(void) {
  char* object = allocate(100, "object");
  if (!nvcrashed()) fill_pattern(object, 100, 1);
  CHECK(nvmalloc(100, "object") == object);
  CHECK_ERRNO(!nvmalloc(99, "object"), EEXIST);
  CHECK_ERRNO(!nvmalloc(101, "object"), EEXIST);
  CHECK(has_pattern(object, 100, 1));
  CHECK(allocate(100, NULL) != allocate(100, NULL));
  if (!nvcrashed()) sync_and_crash();
}

static void refusals(void) {
  char name[NVTHREADS_NAME_MAX + 2] = "";
  memset(name, 'x', NVTHREADS_NAME_MAX + 1);
  CHECK_ERRNO(!nvmalloc(16, name), ENAMETOOLONG);
  CHECK_ERRNO(!nvmalloc(16, ""), EINVAL);
  CHECK_ERRNO(!nvmalloc(SIZE_MAX, NULL), ENOMEM);
  CHECK_ERRNO(!nvmalloc(SIZE_MAX - PAGE, NULL), ENOMEM);
  CHECK_ERRNO(!nvmalloc((size_t)1 << 60, "vast"), ENOMEM);
  CHECK_ERRNO(!nvlookup("vast"), ENOENT);
  nvfree(NULL);
}

static void same_address(void) {
  void** object = allocate(sizeof *object, "object");
  if (!*object) *object = object;
  CHECK(*object == object && nvlookup("object") == object);
  printf("%p\n", *object);
}

/* Names that differ only in their last byte or their length, and bytes that would matter in a path. */
static void long_names(void) {
  char name[NVTHREADS_NAME_MAX + 1] = "";
  for (int i = 0; i < NVTHREADS_NAME_MAX; i++) name[i] = (char)(1 + i % 255);
  for (int last = 0; last < 3; last++) {
    name[NVTHREADS_NAME_MAX - 1] = (char)last;
    if (!nvcrashed()) fill_pattern(allocate(16, name), 16, last);
    CHECK(has_pattern(find(name), 16, last));
  }
  if (!nvcrashed()) sync_and_crash();
}

static const char* numbered_name(int number) {
  static char name[32];
  snprintf(name, sizeof name, "name %d", number);
  return name;
}

static void many_names(void) {
  enum { NAMES = 30000 };
  if (!nvcrashed()) {
    for (int i = 0; i < NAMES; i++) *(int*)allocate(sizeof i, numbered_name(i)) = i;
    for (int i = 0; i < NAMES; i += 3) nvfree(find(numbered_name(i)));
  }
  for (int i = 0; i < NAMES; i++) {
    int* object = nvlookup(numbered_name(i));
    CHECK(i % 3 == 0 ? !object : object && *object == i);
  }
  if (!nvcrashed()) sync_and_crash();
}

static void resizing(void) {
  /* Shrinking a little and growing again must not bring back the bytes that were cut off. */
  const size_t sizes[] = {40, 47, 34, 48, 5000, 3 * MIB, 3 * MIB - 10, 3 * MIB, 9 * MIB, 100, 7, 70000};
  size_t size = sizes[COUNT(sizes) - 1];
  if (!nvcrashed()) {
    char* object = allocate(size, "object");
    for (size_t i = 0; i < COUNT(sizes); size = sizes[i++]) {
      size_t kept = size < sizes[i] ? size : sizes[i];
      fill_pattern(object, size, i);
      object = nvrealloc(object, sizes[i]);
      CHECK(object && (uintptr_t)object % 16 == 0 && nvlookup("object") == object);
      CHECK(has_pattern(object, kept, i) && is_zero(object + kept, sizes[i] - kept));
    }
    sync_and_crash();
  }
  char* object = find("object");
  CHECK(nvmalloc(size, "object") == object);
  CHECK(has_pattern(object, 7, COUNT(sizes) - 1) && is_zero(object + 7, size - 7));
}

static void resizing_edges(void) {
  char* object = allocate(64, "object");
  fill_pattern(object, 64, 1);
  CHECK_ERRNO(!nvrealloc(object, SIZE_MAX), ENOMEM);
  CHECK(nvmalloc(64, "object") == object && has_pattern(object, 64, 1));

  char* nameless = nvrealloc(NULL, 300);
  CHECK(nameless && is_zero(nameless, 300));
  fill_pattern(nameless, 300, 2);
  nameless = nvrealloc(nameless, 30000);
  CHECK(nameless && has_pattern(nameless, 300, 2) && is_zero(nameless + 300, 30000 - 300));
}

static void freeing(void) {
  if (!nvcrashed()) {
    nvfree(allocate(64, "gone"));
    nvfree(memset(allocate(64, "reborn"), 1, 64));
    CHECK_ERRNO(!nvlookup("reborn"), ENOENT);
    allocate(48, "reborn");
  }
  CHECK_ERRNO(!nvlookup("gone"), ENOENT);
  CHECK(is_zero(find("reborn"), 48) && nvmalloc(48, "reborn"));
  if (!nvcrashed()) sync_and_crash();
}

static void recovering(void) {
  if (!nvcrashed()) {
    fill_pattern(allocate(64, "object"), 64, 1);
    sync_and_crash();
  }
  char copy[65] = "";
  CHECK_ERRNO(!nvrecover(copy, 64, "absent"), ENOENT);
  CHECK_ERRNO(!nvrecover(copy, 65, "object"), EINVAL);
  CHECK(is_zero(copy, 65));
  CHECK(nvrecover(NULL, 64, "object") == find("object"));
  CHECK(nvrecover(copy, 10, "object") == find("object") && has_pattern(copy, 10, 1) && !copy[10]);
  CHECK(nvrecover(copy, 64, "object") == find("object") && has_pattern(copy, 64, 1) && !copy[64]);
}

static void lost_region(void) {
  static pthread_mutex_t inner = PTHREAD_MUTEX_INITIALIZER;
  if (!nvcrashed()) {
    fill_pattern(allocate(64, "freed"), 64, 1);
    fill_pattern(allocate(64, "resized"), 64, 2);
    CHECK(nvsync() == 0);
    nvbegin();
    nvfree(find("freed"));
    CHECK(nvrealloc(find("resized"), MIB));
    fill_pattern(allocate(64, "new"), 64, 3);
    for (int i = 0; i < 1000; i++) fill_pattern(allocate(64, NULL), 64, 4);
    pthread_mutex_lock(&inner);
    pthread_mutex_unlock(&inner); /* Sends all that to the log, though the region is still open. */
    crash();
  }
  CHECK_ERRNO(!nvlookup("new"), ENOENT);
  CHECK(has_pattern(find("freed"), 64, 1));
  CHECK(has_pattern(find("resized"), 64, 2) && nvmalloc(64, "resized"));
  for (int i = 0; i < 2000; i++) CHECK(is_zero(allocate(64, NULL), 64));
}

int main(int argc, char** argv) {
  static const struct test_case cases[] = {
      CASE(every_size),     CASE(many_gigabytes), CASE(existing_name), CASE(refusals),
      CASE(same_address),   CASE(long_names),     CASE(many_names),    CASE(resizing),
      CASE(resizing_edges), CASE(freeing),        CASE(recovering),    CASE(lost_region),
  };
  return run_case(argc > 1 ? argv[1] : NULL, cases, COUNT(cases));
}

/* Layout versions, lists and renames. Each case crashes, and checks what it recovers in a second run. */
#include <nvthreads.h>
#include <stdatomic.h>

#include "../support/check.h"

#define LONG_NAME "a name that is far too long to lie in its own record"

static void sync_and_crash(void) {
  CHECK(nvsync() == 0);
  crash();
}

static void versions_must_match(void) {
  if (!nvcrashed()) CHECK(nvrealloc(nvmalloc_versioned(8, "table", 2), 5000)), sync_and_crash();
  struct nvobject found;
  CHECK(nvdescribe("table", &found) == 0 && found.version == 2 && found.size == 5000 &&
        strcmp(found.name, "table") == 0);
  CHECK(nvlookup_versioned("table", 2) == found.address &&
        nvmalloc_versioned(5000, "table", 2) == found.address);
  CHECK_ERRNO(!nvmalloc_versioned(5000, "table", 3), EPROTO);
  CHECK_ERRNO(!nvmalloc_versioned(8, "table", 2), EEXIST);
  CHECK_ERRNO(!nvmalloc(5000, "table"), EPROTO);
  CHECK_ERRNO(!nvlookup("table"), EPROTO);
  CHECK_ERRNO(!nvrecover(&found, 8, "table"), EPROTO);
  CHECK_ERRNO(!nvmalloc_versioned(8, NULL, 1), EINVAL);
  CHECK_ERRNO(nvdescribe("other", &found) == -1, ENOENT);
}

static void the_list_has_each_name_once(void) {
  enum { NAMES = 3000 };
  char name[100];
  for (int i = 0; !nvcrashed() && i < NAMES; i++) {
    snprintf(name, sizeof name, "%d %s", i, i % 2 ? LONG_NAME : "");
    void* object = nvmalloc_versioned(i + 1, name, i);
    if (i % 3 == 0) nvfree(object);
  }
  if (!nvcrashed()) sync_and_crash();
  static int times[NAMES];
  struct nvobject object;
  for (size_t cursor = 0; nvlist(&cursor, &object) == 1;) {
    const int i = atoi(object.name);
    CHECK(object.size == (size_t)i + 1 && object.address == nvlookup_versioned(object.name, i));
    times[i]++;
    nvfree(object.address);
  }
  for (int i = 0; i < NAMES; i++) CHECK(times[i] == (i % 3 != 0));
}

static void renaming_replaces(void) {
  if (!nvcrashed()) {
    char* kept = nvmalloc_versioned(8, "new", 2);
    strcpy(kept, "kept");
    CHECK(nvmalloc(MIB, LONG_NAME) && nvrename("new", LONG_NAME) == 0 && nvrename(LONG_NAME, LONG_NAME) == 0);
    CHECK(nvlookup_versioned(LONG_NAME, 2) == kept && nvsync() == 0);
    CHECK_ERRNO(nvrename("new", LONG_NAME) == -1, ENOENT);
    CHECK_ERRNO(nvrename(LONG_NAME, "") == -1, EINVAL);
    nvbegin();
    CHECK(nvrename(LONG_NAME, "lost") == 0);
    crash();
  }
  CHECK(strcmp(nvlookup_versioned(LONG_NAME, 2), "kept") == 0);
  CHECK_ERRNO(!nvlookup("new") && !nvlookup("lost"), ENOENT);
}

static atomic_int done;

static void* keep_looking(void* unused) {
  while (!done) CHECK(nvlookup("current"));
  return unused;
}

static void a_replaced_name_is_never_missing(void) {
  if (nvcrashed()) return CHECK(*(int*)nvlookup("current") == 2000);
  CHECK(nvmalloc(4, "current"));
  const pthread_t looker = start_thread(keep_looking, 0);
  for (int i = 1; i <= 2000; i++) {
    *(int*)nvmalloc(4, "next") = i;
    CHECK(nvrename("next", "current") == 0);
  }
  done = 1;
  join_thread(looker);
  sync_and_crash();
}

static void naming_comes_last(void) {
  if (nvcrashed()) return CHECK(strcmp(nvmalloc_versioned(10, "ready", 1), "yes") == 0);
  char* object = strcpy(nvmalloc(10, NULL), "yes");
  CHECK_ERRNO(nvname(object, 1000, "ready", 1) == -1, EINVAL);
  CHECK_ERRNO(nvname(&object, 8, "ready", 1) == -1, EINVAL);
  CHECK(nvname(object, 10, "ready", 1) == 0);
  CHECK_ERRNO(nvname(object, 10, "twice", 1) == -1, EINVAL);
  CHECK_ERRNO(nvname(nvmalloc(10, NULL), 10, "ready", 1) == -1, EEXIST);
  sync_and_crash();
}

int main(int argc, char** argv) {
  static const struct test_case cases[] = {CASE(versions_must_match), CASE(the_list_has_each_name_once),
                                           CASE(renaming_replaces), CASE(a_replaced_name_is_never_missing),
                                           CASE(naming_comes_last)};
  return run_case(argc > 1 ? argv[1] : NULL, cases, COUNT(cases));
}

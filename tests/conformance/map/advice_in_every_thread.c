// Locks and hints hold in every thread, whether they are given before the first thread or by any thread
// later, and they move with their mapping.
#include <sys/mman.h>

#include "../common/check.h"
#include "../common/children.h"
#include "../common/mappings.h"
#include "../common/servant.h"
#include "../common/vm_flags.h"

static char *early, *early_file, *late;
static bool is_late_advised;

static void advise(char* memory) {
  CHECK_OK(mlock(memory, kPage) | madvise(memory, kPage, MADV_DONTDUMP) |
           madvise(memory, kPage, MADV_RANDOM));
}

static void expect_advice(const char* memory, bool expected) {
  CHECK_EQ(has_vm_flag(memory, "lo"), expected);
  CHECK_EQ(has_vm_flag(memory, "dd"), expected);
  CHECK_EQ(has_vm_flag(memory, "rr"), expected);
}

static void* check_all(void* unused) {
  expect_advice(early, true);
  expect_advice(early + kPage, false);
  expect_advice(early_file, true);
  CHECK_EQ(*early_file, 'a');
  if (late != NULL) expect_advice(late, is_late_advised);
  return unused;
}

static void* advise_late(void* unused) {
  advise(late = map_private(kPage));
  is_late_advised = true;
  return unused;
}

static void* take_back(void* unused) {
  CHECK_OK(munlock(late, kPage) | madvise(late, kPage, MADV_DODUMP) | madvise(late, kPage, MADV_NORMAL));
  is_late_advised = false;
  return unused;
}

int main(void) {
  advise(early = map_private(2 * kPage));
  advise(early_file = map_or_fail(NULL, kPage, PROT_READ, MAP_SHARED, create_file(kPage, 'a')));
  CHECK_OK(madvise(early_file, kPage, MADV_DONTFORK));
  start_servant();
  run_everywhere(check_all);
  run_in_thread(advise_late, NULL);
  run_everywhere(check_all);
  CHECK_FAILS(madvise(late, kPage, MADV_DONTNEED), EINVAL);

  late = mremap(late, kPage, kPage, MREMAP_MAYMOVE | MREMAP_FIXED, map_private(kPage));
  run_everywhere(check_all);

  const pid_t child = fork_or_fail();
  if (child == 0) _exit(has_vm_flag(late, "dd") && !has_vm_flag(late, "lo") && !can_read(early_file) ? 0 : 1);
  CHECK_OK(exit_code_of(child));

  run_in_servant(take_back);
  run_everywhere(check_all);
}

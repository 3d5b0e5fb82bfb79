// setgid and setuid in one thread change every thread. Without privilege they fail for all.
#include <pthread.h>
#include <stdatomic.h>
#include <unistd.h>

#include "../common/check.h"
#include "../common/threading.h"

enum { kNobody = 65534 };
static atomic_int step;
static uid_t expected_user;

static void* change_user(void* unused) {
  if (geteuid() == 0) {
    CHECK_OK(setgid(kNobody));
    CHECK_OK(setuid(kNobody));
    expected_user = kNobody;
  }
  CHECK_OK(setuid(expected_user));
  CHECK(setuid(0) == -1);
  return unused;
}

static void* check_user(void* unused) {
  await_value(&step, 1);
  CHECK(getuid() == expected_user && geteuid() == expected_user);
  return unused;
}

int main(void) {
  expected_user = getuid();
  pthread_t earlier = start_thread(check_user, NULL);
  // This one must still end with the program.
  start_thread(sleep_forever, NULL);
  run_in_thread(change_user, NULL);
  step = 1;
  join_thread(earlier);
  check_user(NULL);
  run_in_thread(check_user, NULL);
}

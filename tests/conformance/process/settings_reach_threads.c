// What prctl sets for a process holds in threads that were already there, and in those that they start.
#include <semaphore.h>
#include <sys/prctl.h>
#include <sys/uio.h>

#include "../common/check.h"
#include "../common/heap.h"
#include "../common/threading.h"

static sem_t changed;

static void* check_settings(void* unused) {
  int is_reaper = 0;
  CHECK_EQ(prctl(PR_GET_DUMPABLE), 0);
  CHECK_EQ(prctl(PR_GET_THP_DISABLE, 0, 0, 0, 0), 1);
  CHECK(prctl(PR_GET_CHILD_SUBREAPER, &is_reaper) == 0 && is_reaper == 1);
  return unused;
}

static void* await_and_check(void* unused) {
  CHECK_OK(sem_wait(&changed));
  run_in_thread(check_settings, NULL);
  return check_settings(unused);
}

static void* change_settings(void* unused) {
  CHECK_OK(prctl(PR_SET_DUMPABLE, 0));
  CHECK_OK(prctl(PR_SET_THP_DISABLE, 1, 0, 0, 0));
  CHECK_OK(prctl(PR_SET_CHILD_SUBREAPER, 1));
  return unused;
}

// A program probes its own memory that way.
static void* read_own_memory(void* unused) {
  long* block = allocate(1 << 20);
  long copy = 0;
  *block = 7;
  struct iovec to = {&copy, sizeof copy};
  struct iovec from = {block, sizeof copy};
  CHECK(process_vm_readv(getpid(), &to, 1, &from, 1, 0) == sizeof copy ? copy == 7 : errno == EPERM);
  return unused;
}

int main(void) {
  run_in_thread(read_own_memory, NULL);
  CHECK_OK(sem_init(&changed, 0, 0));
  pthread_t earlier = start_thread(await_and_check, NULL);
  run_in_thread(change_settings, NULL);
  CHECK_OK(sem_post(&changed));
  join_thread(earlier);
  check_settings(NULL);
}

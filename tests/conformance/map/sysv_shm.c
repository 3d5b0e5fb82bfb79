// A System V segment that a worker attaches serves every thread and a child, until any thread detaches it.
#include <sys/shm.h>
#include <unistd.h>

#include "../common/check.h"
#include "../common/children.h"
#include "../common/mappings.h"
#include "../common/threading.h"

static void* attach(void* unused) {
  CHECK(unused == NULL);
  int id = shmget(IPC_PRIVATE, kPage, 0600);
  CHECK(id >= 0);
  char* segment = shmat(id, NULL, 0);
  CHECK_OK(shmctl(id, IPC_RMID, NULL));
  CHECK(segment != (char*)-1);
  segment[0] = 1;
  return segment;
}

static void* detach(void* segment) {
  CHECK_OK(shmdt(segment));
  return NULL;
}

int main(void) {
  char* segment = run_in_thread(attach, NULL);
  CHECK_EQ(segment[0], 1);
  pid_t child = fork_or_fail();
  if (child == 0) {
    segment[0] = 2;
    _exit(0);
  }
  CHECK_OK(exit_code_of(child));
  CHECK_EQ(segment[0], 2);
  run_in_thread(detach, segment);
  CHECK(!can_read(segment));
}

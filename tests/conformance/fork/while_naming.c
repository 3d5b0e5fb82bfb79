// A child that is forked while one thread names another can name threads of its own.
#include <pthread.h>
#include <sys/wait.h>
#include <unistd.h>

#include "../common/check.h"
#include "../common/threading.h"

static void* name_for_ever(void* unused) {
  const pthread_t named = start_thread(sleep_forever, NULL);
  for (;;) CHECK_OK(pthread_setname_np(named, "busy"));
  return unused;
}

int main(void) {
  start_thread(name_for_ever, NULL);
  for (int round = 0; round < 10; round++) {
    const pid_t child = fork();
    CHECK(child >= 0);
    if (child == 0) _exit(pthread_setname_np(start_thread(sleep_forever, NULL), "child's"));
    int status;
    CHECK_EQ(waitpid(child, &status, 0), child);
    CHECK_EQ(status, 0);
  }
}

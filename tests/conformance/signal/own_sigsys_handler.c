// The program's SIGSYS handler runs when SIGSYS is sent, and not for its system calls.
#include <signal.h>
#include <stdatomic.h>
#include <unistd.h>

#include "../common/check.h"
#include "../common/signals.h"
#include "../common/threading.h"

static atomic_int handled;

static void handle(int signal) {
  CHECK_EQ(signal, SIGSYS);
  CHECK(getppid() >= 0);
  handled++;
}

static void* exercise(void* unused) {
  int before = handled;
  for (int i = 0; i < kHotCalls; i++) CHECK_OK(access("/", F_OK));
  CHECK_EQ(handled, before);
  block_signal(SIGSYS);
  CHECK_OK(raise(SIGSYS));
  CHECK_EQ(handled, before);
  unblock_signal(SIGSYS);
  CHECK_EQ(handled, before + 1);
  return unused;
}

int main(void) {
  set_handler(SIGSYS, handle, 0);
  run_in_thread(exercise, NULL);
  exercise(NULL);
  CHECK(signal(SIGSYS, SIG_IGN) == handle);
  CHECK_OK(raise(SIGSYS));
  CHECK_EQ(handled, 2);
}

// A signal that is blocked and pending stays so across exec.
#include <signal.h>
#include <unistd.h>

#include "../common/check.h"
#include "../common/signals.h"
#include "../common/threading.h"

int main(int argc, char** argv) {
  if (argc > 1) {
    sigset_t pending;
    CHECK(sigpending(&pending) == 0 && sigismember(&pending, SIGTERM) && is_blocked(SIGTERM));
    return 0;
  }
  block_signal(SIGTERM);
  start_thread(sleep_forever, NULL);
  CHECK_OK(kill(getpid(), SIGTERM));
  CHECK_NEVER_RETURNS(execl(argv[0], argv[0], "again", NULL));
}

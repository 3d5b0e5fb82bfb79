// SIGPIPE goes to the thread that wrote, and once it is ignored the write just fails.
#include <errno.h>
#include <signal.h>
#include <unistd.h>

#include "../common/check.h"
#include "../common/signals.h"
#include "../common/threading.h"

static int channel[2];
static __thread volatile int handled;

static void handle(int signal) { handled = signal; }

static void* write_to_nobody(void* expected) {
  CHECK_FAILS(write(channel[1], "x", 1), EPIPE);
  CHECK_EQ(handled, expected);
  return NULL;
}

int main(void) {
  CHECK_OK(pipe(channel));
  CHECK_OK(close(channel[0]));
  set_handler(SIGPIPE, handle, 0);
  run_in_thread(write_to_nobody, (void*)SIGPIPE);
  set_handler(SIGPIPE, SIG_IGN, 0);
  run_in_thread(write_to_nobody, NULL);
  CHECK_EQ(handled, 0);
}

// A signal to the process goes to the one thread that does not block it, whoever sends it.
#include <signal.h>
#include <stdatomic.h>
#include <unistd.h>

#include "../common/check.h"
#include "../common/children.h"
#include "../common/signals.h"
#include "../common/threading.h"

static atomic_int receiver, handled;

static void handle(int signal) {
  CHECK_EQ(signal, SIGUSR1);
  CHECK_EQ(gettid(), receiver);
  handled++;
}

static void* receive(void* unused) {
  unblock_signal(SIGUSR1);
  receiver = gettid();
  return sleep_forever(unused);
}

static void* send_signal(void* unused) {
  CHECK_OK(kill(getpid(), SIGUSR1));
  return unused;
}

int main(void) {
  set_handler(SIGUSR1, handle, 0);
  block_signal(SIGUSR1);
  start_thread(sleep_forever, NULL);
  start_thread(receive, NULL);
  await_sleep(&receiver);

  send_signal(NULL);
  await_value(&handled, 1);
  run_in_thread(send_signal, NULL);
  await_value(&handled, 2);

  pid_t process = getpid();
  pid_t child = fork_or_fail();
  if (child == 0) _exit(kill(process, SIGUSR1));
  CHECK_OK(exit_code_of(child));
  await_value(&handled, 3);
}

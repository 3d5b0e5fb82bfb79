// With SA_RESTART, a blocked read runs the handler at once and then goes on waiting.
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <unistd.h>

#include "../common/check.h"
#include "../common/signals.h"
#include "../common/threading.h"

static int channel[2];
static atomic_int reader, handled;

static void handle(int signal) {
  CHECK_EQ(signal, SIGUSR1);
  handled++;
}

static void* read_bytes(void* unused) {
  reader = gettid();
  char byte;
  for (int i = 0; i <= kHotCalls; i++) CHECK_EQ(read(channel[0], &byte, 1), 1);
  CHECK_EQ(byte, 'z');
  return unused;
}

static void interrupt(pthread_t thread) {
  int before = handled;
  await_sleep(&reader);
  CHECK_OK(pthread_kill(thread, SIGUSR1));
  await_value(&handled, before + 1);
}

int main(void) {
  set_handler(SIGUSR1, handle, SA_RESTART);
  CHECK_OK(pipe(channel));
  pthread_t thread = start_thread(read_bytes, NULL);
  interrupt(thread);
  for (int i = 0; i < kHotCalls; i++) CHECK_EQ(write(channel[1], "a", 1), 1);
  for (int i = 0; i < 5; i++) interrupt(thread);
  CHECK_EQ(write(channel[1], "z", 1), 1);
  join_thread(thread);
}

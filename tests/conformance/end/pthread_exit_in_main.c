// After pthread_exit in main the process lives on, gets signals, and exits with 0 when its last thread does.
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "../common/check.h"
#include "../common/heap.h"
#include "../common/signals.h"
#include "../common/threading.h"

static pthread_t main_thread;
static atomic_int handled;

static void handle(int signal) { handled = signal; }

static void report(void) { puts("exit handler"); }

static void* last_words(void* text) {
  puts(text);
  return NULL;
}

static void* outlive_main(void* unused) {
  CHECK_EQ(*(int*)join_thread(main_thread), 42);
  CHECK_OK(kill(getpid(), SIGUSR1));
  await_value(&handled, SIGUSR1);
  start_thread(last_words, "last thread");
  return unused;
}

int main(void) {
  main_thread = pthread_self();
  set_handler(SIGUSR1, handle, 0);
  CHECK_OK(atexit(report));
  start_thread(outlive_main, NULL);
  int* result = allocate(sizeof *result);
  *result = 42;
  pthread_exit(result);
}

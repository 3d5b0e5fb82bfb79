// A robust mutex whose owner exits passes to a waiter, with EOWNERDEAD and with what the owner wrote.
#include <errno.h>
#include <pthread.h>
#include <stdatomic.h>
#include <unistd.h>

#include "../common/check.h"
#include "../common/heap.h"
#include "../common/threading.h"

static pthread_mutex_t* mutex;
static int* value;
static atomic_int locked, waiter;

static void* die_holding(void* unused) {
  CHECK_OK(pthread_mutex_lock(mutex));
  ++*value;
  locked = 1;
  await_sleep(&waiter);
  return unused;
}

static void inherit_from_dead_owner(int expected) {
  locked = waiter = 0;
  pthread_t owner = start_thread(die_holding, NULL);
  await_value(&locked, 1);
  waiter = gettid();
  CHECK_EQ(pthread_mutex_lock(mutex), EOWNERDEAD);
  CHECK_EQ(*value, expected);
  join_thread(owner);
}

int main(void) {
  mutex = allocate(sizeof *mutex);
  value = allocate(sizeof *value);
  pthread_mutexattr_t attributes;
  CHECK_OK(pthread_mutexattr_init(&attributes));
  CHECK_OK(pthread_mutexattr_setrobust(&attributes, PTHREAD_MUTEX_ROBUST));
  CHECK_OK(pthread_mutex_init(mutex, &attributes));

  inherit_from_dead_owner(1);
  CHECK_OK(pthread_mutex_consistent(mutex));
  CHECK_OK(pthread_mutex_unlock(mutex));
  inherit_from_dead_owner(2);
  CHECK_OK(pthread_mutex_unlock(mutex));
  CHECK_EQ(pthread_mutex_lock(mutex), ENOTRECOVERABLE);
}

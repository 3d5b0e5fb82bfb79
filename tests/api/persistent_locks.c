/* Crashes while locks that lie in persistent memory are held. The next run checks how they came back. */
#include <nvthreads.h>
#include <semaphore.h>
#include <threads.h>

#include "../support/check.h"

static struct locks {
  pthread_mutex_t zeroed, recursive, checking, assigned;
  mtx_t c11_recursive;
  pthread_rwlock_t read_held, write_held;
  pthread_spinlock_t spin;
  sem_t semaphore;
  pthread_once_t once;
  pthread_cond_t condition;
  pthread_barrier_t barrier;
  int neighbour;
} * locks;

static int once_calls;

static void count_once(void) { once_calls++; }

static void init_mutex(pthread_mutex_t* mutex, int type) {
  pthread_mutexattr_t attributes;
  pthread_mutexattr_init(&attributes);
  pthread_mutexattr_settype(&attributes, type);
  CHECK(pthread_mutex_init(mutex, &attributes) == 0);
}

static void initialise(void) {
  init_mutex(&locks->recursive, PTHREAD_MUTEX_RECURSIVE);
  init_mutex(&locks->checking, PTHREAD_MUTEX_ERRORCHECK);
  locks->assigned = (pthread_mutex_t)PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP;
  CHECK(mtx_init(&locks->c11_recursive, mtx_plain | mtx_recursive) == thrd_success);
  CHECK(pthread_rwlock_init(&locks->read_held, NULL) == 0);
  CHECK(pthread_rwlock_init(&locks->write_held, NULL) == 0);
  CHECK(pthread_spin_init(&locks->spin, PTHREAD_PROCESS_PRIVATE) == 0);
  CHECK(sem_init(&locks->semaphore, 0, 2) == 0);
  CHECK(pthread_cond_init(&locks->condition, NULL) == 0);
  CHECK(pthread_barrier_init(&locks->barrier, NULL, 2) == 0);
}

static void* signal_and_meet(void* unused) {
  CHECK(pthread_mutex_lock(&locks->zeroed) == 0);
  locks->neighbour++;
  CHECK(pthread_cond_signal(&locks->condition) == 0);
  CHECK(pthread_mutex_unlock(&locks->zeroed) == 0);
  pthread_barrier_wait(&locks->barrier);
  return unused;
}

static void use_between_threads(void) {
  int before = locks->neighbour;
  CHECK(pthread_mutex_lock(&locks->zeroed) == 0);
  pthread_t other = start_thread(signal_and_meet, 0);
  while (locks->neighbour == before) CHECK(pthread_cond_wait(&locks->condition, &locks->zeroed) == 0);
  CHECK(pthread_mutex_unlock(&locks->zeroed) == 0);
  pthread_barrier_wait(&locks->barrier);
  join_thread(other);
}

/* Succeeds only on objects that are as they were initialised, type and all. */
static void* take_everything(void* unused) {
  CHECK(pthread_mutex_trylock(&locks->zeroed) == 0);
  CHECK(pthread_mutex_trylock(&locks->zeroed) == EBUSY);
  CHECK(pthread_mutex_trylock(&locks->checking) == 0 && pthread_mutex_lock(&locks->checking) == EDEADLK);
  for (int depth = 0; depth < 2; depth++) {
    CHECK(pthread_mutex_trylock(&locks->recursive) == 0);
    CHECK(pthread_mutex_trylock(&locks->assigned) == 0);
    CHECK(mtx_trylock(&locks->c11_recursive) == thrd_success);
    CHECK(sem_trywait(&locks->semaphore) == 0);
    CHECK(pthread_once(&locks->once, count_once) == 0 && once_calls == 1);
  }
  CHECK_ERRNO(sem_trywait(&locks->semaphore) == -1, EAGAIN);
  CHECK(pthread_rwlock_trywrlock(&locks->read_held) == 0 && pthread_rwlock_unlock(&locks->read_held) == 0);
  CHECK(pthread_rwlock_tryrdlock(&locks->read_held) == 0);
  CHECK(pthread_rwlock_trywrlock(&locks->write_held) == 0);
  CHECK(pthread_spin_trylock(&locks->spin) == 0);
  CHECK(pthread_spin_trylock(&locks->spin) == EBUSY);
  return unused;
}

int main(void) {
  CHECK((locks = nvmalloc(sizeof *locks, "locks")));
  if (nvcrashed())
    CHECK(locks->neighbour == 2);
  else
    initialise();
  use_between_threads();
  /* A thread's exit ends its region, so the page is committed while every lock in it is held. */
  join_thread(start_thread(take_everything, 0));
  CHECK(pthread_mutex_trylock(&locks->zeroed) == EBUSY);
  locks->neighbour++;
  CHECK(nvsync() == 0);
  if (!nvcrashed()) crash();
  return 0;
}

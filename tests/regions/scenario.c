/* Plays out one exact interleaving of threads, and shows in a later run which of their writes survived.
 *
 *   scenario SPACING STEP...   such as "A lock m1" "A set a" "B copy a b" crash
 *   scenario SPACING show      prints the letters of the variables that are new
 *
 * The variables a to h are persistent, SPACING bytes apart. z stands for a large object, and n for a name.
 * Threads A, B and C run from the start, and D once it is created. The main thread hands out each step and
 * waits for it, unless it begins with "&", as a step that blocks must. A bare "B" waits for B to be idle.
 *
 * All of this waiting spins on volatile atomics. A lock or a system call would be a dependence of its own.
 */
#include <immintrin.h>
#include <limits.h>
#include <nvthreads.h>
#include <semaphore.h>
#include <stdatomic.h>
#include <sys/stat.h>
#include <threads.h>

#include "../support/check.h"

enum { ACTORS = 4, VARIABLES = 8, LOCKS = 10, NEW = 0x5a };
#define LARGE_SIZE (48 * MIB)
#define CHURN_SIZE (64 * KIB)
#define CHURN_ROUNDS 1024

static struct actor {
  pthread_t thread;
  _Atomic(const char*) step;
} actors[ACTORS];

static size_t spacing;
static uint8_t *variables, *large, *churned;

static pthread_mutex_t mutexes[LOCKS];
static pthread_rwlock_t rwlock = PTHREAD_RWLOCK_INITIALIZER;
static pthread_spinlock_t spinlock;
static mtx_t c11_mutex;
static pthread_cond_t condition = PTHREAD_COND_INITIALIZER;
static atomic_bool signalled;
static sem_t semaphore;
static pthread_barrier_t barrier;
static pthread_once_t once = PTHREAD_ONCE_INIT;
static int pipe_ends[2];

static volatile uint8_t* variable(char letter) {
  CHECK(letter >= 'a' && letter < 'a' + VARIABLES);
  return &variables[(letter - 'a') * spacing];
}

static pthread_mutex_t* mutex(const char* name) {
  CHECK(name[0] == 'm' && name[1] >= '0' && name[1] < '0' + LOCKS);
  return &mutexes[name[1] - '0'];
}

static struct actor* actor(char letter) {
  CHECK(letter >= 'A' && letter < 'A' + ACTORS);
  return &actors[letter - 'A'];
}

static void nothing(void) {}

static bool copy(char from, char to) {
  *variable(to) = *variable(from);
  return *variable(to) == NEW;
}

static bool await_signal(pthread_mutex_t* held) {
  while (!signalled) CHECK(pthread_cond_wait(&condition, held) == 0);
  return true;
}

static bool send_signal(void) {
  signalled = true;
  return pthread_cond_signal(&condition) == 0;
}

static bool sync_gives(const char* outcome) {
  return strcmp(nvsync() == 0 ? "0" : strerrorname_np(errno), outcome) == 0;
}

/* Sends 64 MiB through the log in small regions, while the file store/log stays under `limit_mib`. */
static bool churn(pthread_mutex_t* lock, size_t limit_mib) {
  for (int round = 1; round <= CHURN_ROUNDS; round++) {
    CHECK(pthread_mutex_lock(lock) == 0);
    fill_pattern(churned, CHURN_SIZE, round);
    CHECK(pthread_mutex_unlock(lock) == 0);
    struct stat log;
    CHECK(stat("store/log", &log) == 0);
    CHECK((size_t)log.st_size <= limit_mib * MIB);
  }
  return true;
}

static void* act(void* argument);

/* Returns whether the step succeeded. */
static bool perform(const char* step) {
  char verb[16] = "", x[16] = "", y[16] = "", byte = 0;
  sscanf(step, "%15s %15s %15s", verb, x, y);
  struct timespec far = {.tv_sec = INT_MAX};
#define VERB(name, success) \
  if (strcmp(verb, name) == 0) return (success)
  VERB("set", (*variable(*x) = NEW, true));
  VERB("copy", copy(*x, *y));
  VERB("fill", (fill_pattern(large, LARGE_SIZE, 0), true));
  VERB("churn", churn(mutex(x), atoi(y)));
  VERB("lock", pthread_mutex_lock(mutex(x)) == 0);
  VERB("trylock", pthread_mutex_trylock(mutex(x)) == 0);
  VERB("trylock-fails", pthread_mutex_trylock(mutex(x)) == EBUSY);
  VERB("timedlock", pthread_mutex_timedlock(mutex(x), &far) == 0);
  VERB("unlock", pthread_mutex_unlock(mutex(x)) == 0);
  VERB("ignore", (nvignore(mutex(x)), true));
  VERB("renew", pthread_mutex_destroy(mutex(x)) == 0 && pthread_mutex_init(mutex(x), NULL) == 0);
  VERB("rdlock", pthread_rwlock_rdlock(&rwlock) == 0);
  VERB("wrlock", pthread_rwlock_wrlock(&rwlock) == 0);
  VERB("rwunlock", pthread_rwlock_unlock(&rwlock) == 0);
  VERB("spinlock", pthread_spin_lock(&spinlock) == 0);
  VERB("spinunlock", pthread_spin_unlock(&spinlock) == 0);
  VERB("mtx_lock", mtx_lock(&c11_mutex) == thrd_success);
  VERB("mtx_unlock", mtx_unlock(&c11_mutex) == thrd_success);
  VERB("nvbegin", (nvbegin(), true));
  VERB("nvend", (nvend(), true));
  VERB("nvsync", sync_gives(x));
  VERB("wait", await_signal(mutex(x)));
  VERB("signal", send_signal());
  VERB("sem_post", sem_post(&semaphore) == 0);
  VERB("sem_wait", sem_wait(&semaphore) == 0);
  VERB("barrier", pthread_barrier_wait(&barrier) <= 0);
  VERB("once", pthread_once(&once, nothing) == 0);
  VERB("write", write(pipe_ends[1], &byte, 1) == 1);
  VERB("read", read(pipe_ends[0], &byte, 1) == 1);
  VERB("name", nvmalloc(16, "n") != NULL);
  VERB("find", nvlookup("n") != NULL);
  VERB("create", pthread_create(&actor(*x)->thread, NULL, act, actor(*x)) == 0);
  VERB("join", pthread_join(actor(*x)->thread, NULL) == 0);
  VERB("exit", (exit(0), false));
#undef VERB
  return false;
}

static void* act(void* argument) {
  struct actor* self = argument;
  for (bool returning = false; !returning; self->step = NULL) {
    while (!self->step) _mm_pause();
    returning = strcmp(self->step, "return") == 0;
    if (!returning) check(perform(self->step), self->step, __FILE__, __LINE__);
  }
  return NULL;
}

static void await_idle(const struct actor* busy) {
  while (busy->step) _mm_pause();
}

static void direct(const char* step) {
  if (strcmp(step, "crash") == 0) crash();
  bool blocks = step[0] == '&';
  step += blocks;
  struct actor* performer = actor(step[0]);
  await_idle(performer);
  if (step[1]) performer->step = step + 2;
  if (!blocks) await_idle(performer);
}

static void show(void) {
  for (int letter = 'a'; letter < 'a' + VARIABLES; letter++)
    if (*variable(letter) == NEW) putchar(letter);
  if (nvlookup("n")) putchar('n');
  CHECK(is_zero(churned, CHURN_SIZE) || has_pattern(churned, CHURN_SIZE, CHURN_ROUNDS));
  if (!large) return;
  if (has_pattern(large, LARGE_SIZE, 0))
    putchar('z');
  else
    CHECK(is_zero(large, LARGE_SIZE));
}

static void set_the_stage(void) {
  for (int i = 0; i < LOCKS; i++) CHECK(pthread_mutex_init(&mutexes[i], NULL) == 0);
  CHECK(pthread_spin_init(&spinlock, PTHREAD_PROCESS_PRIVATE) == 0);
  CHECK(mtx_init(&c11_mutex, mtx_plain) == thrd_success);
  CHECK(sem_init(&semaphore, 0, 0) == 0);
  CHECK(pthread_barrier_init(&barrier, NULL, 2) == 0);
  CHECK(pipe(pipe_ends) == 0);
  CHECK(nvsync() == 0);
  for (int i = 0; i < ACTORS - 1; i++) actors[i].thread = start_thread(act, (uintptr_t)&actors[i]);
}

int main(int argc, char** argv) {
  CHECK(argc >= 3);
  spacing = atoi(argv[1]);
  CHECK((variables = nvmalloc(VARIABLES * spacing, "variables")));
  CHECK((churned = nvmalloc(CHURN_SIZE, "churned")));
  large = nvlookup("large");
  if (strcmp(argv[2], "show") == 0) {
    show();
    return 0;
  }

  for (int i = 2; i < argc; i++)
    if (strstr(argv[i], "fill")) CHECK((large = nvmalloc(LARGE_SIZE, "large")));
  set_the_stage();
  for (int i = 2; i < argc; i++) direct(argv[i]);
  return 0;
}

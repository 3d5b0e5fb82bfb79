// Threads come back with their ids, names and locks, and new ones can be started.
#include <dirent.h>
#include <sys/syscall.h>

#include "../job.h"

static pthread_mutex_t recursive = PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP;
static pthread_mutex_t checking = PTHREAD_ERRORCHECK_MUTEX_INITIALIZER_NP;
static pthread_mutex_t robust, inheriting;
static pthread_rwlock_t rwlock = PTHREAD_RWLOCK_INITIALIZER;
static pthread_barrier_t barrier;
static atomic_int signalled, contender_id;
static _Thread_local int own;

// NOLINTNEXTLINE(bugprone-signal-handler): gettid is only a system call
static void note_signal(int signal) { signalled = signal == SIGUSR1 ? gettid() : -1; }

static void* hold_locks(void* unused) {
  const pid_t id = gettid();
  own = 7;
  cpu_set_t one, found;
  CPU_ZERO(&one);
  CPU_SET(sched_getcpu(), &one);
  CHECK_OK(pthread_setaffinity_np(pthread_self(), sizeof one, &one));
  CHECK_OK(pthread_setname_np(pthread_self(), "holder"));
  CHECK_OK(pthread_mutex_lock(&recursive) | pthread_mutex_lock(&checking) | pthread_mutex_lock(&robust));
  CHECK_OK(pthread_mutex_lock(&inheriting) | pthread_rwlock_wrlock(&rwlock));
  pthread_barrier_wait(&barrier);
  pthread_barrier_wait(&barrier);
  CHECK(own == 7 && gettid() == id && signalled == id);
  CHECK_OK(pthread_getaffinity_np(pthread_self(), sizeof found, &found));
  CHECK(CPU_EQUAL(&one, &found) && CPU_ISSET(sched_getcpu(), &one));
  CHECK_OK(pthread_mutex_trylock(&recursive));
  CHECK_EQ(pthread_mutex_lock(&checking), EDEADLK);
  CHECK_OK(pthread_mutex_unlock(&checking) | pthread_mutex_unlock(&inheriting) |
           pthread_rwlock_unlock(&rwlock));
  return unused;
}

static void* contend(void* unused) {
  contender_id = gettid();
  CHECK_OK(pthread_mutex_lock(&inheriting));
  CHECK_OK(pthread_mutex_unlock(&inheriting));
  return unused;
}

static void* come_later(void* unused) {
  CHECK_EQ(pthread_mutex_trylock(&recursive), EBUSY);
  CHECK_OK(pthread_kill(pthread_self(), SIGUSR1));
  CHECK_EQ(signalled, gettid());
  return unused;
}

static void* outlive_main(void* main_thread) {
  join_thread(*(pthread_t*)main_thread);
  // This names the first process, whose main thread has gone.
  const int status = open("/proc/self/status", O_RDONLY);
  stop_and_resume();
  char letter = 0;
  CHECK(read(status, &letter, 1) == 1 && letter == 'N');
  run_in_thread(come_later, NULL);
  return NULL;
}

static void expect_listed(int count) {
  DIR* tasks = opendir("/proc/self/task");
  CHECK(tasks != NULL);
  int kept_ids = 0;
  for (struct dirent* entry; (entry = readdir(tasks)) != NULL;) {
    const long id = strtol(entry->d_name, NULL, 10);
    if (id == 0) continue;
    CHECK_OK(faccessat(dirfd(tasks), entry->d_name, F_OK, 0));
    kept_ids += id == getpid() || id == contender_id;
    count--;
  }
  CHECK(count == 0 && kept_ids == 2);
  CHECK_OK(closedir(tasks));
}

int main(void) {
  const pid_t pid = getpid();
  signal(SIGUSR1, note_signal);
  pthread_mutexattr_t attributes;
  CHECK_OK(pthread_mutexattr_init(&attributes) |
           pthread_mutexattr_setrobust(&attributes, PTHREAD_MUTEX_ROBUST));
  CHECK_OK(pthread_mutex_init(&robust, &attributes));
  CHECK_OK(pthread_mutexattr_setprotocol(&attributes, PTHREAD_PRIO_INHERIT));
  CHECK_OK(pthread_mutex_init(&inheriting, &attributes) | pthread_barrier_init(&barrier, NULL, 2));
  const pthread_t holder = start_thread(hold_locks, NULL);
  pthread_barrier_wait(&barrier);
  const pthread_t contender = start_thread(contend, NULL);
  await_sleep(&contender_id);
  stop_and_resume();

  CHECK(getpid() == pid && syscall(SYS_gettid) == pid);
  expect_listed(3);
  char name[16];
  CHECK_OK(pthread_getname_np(holder, name, sizeof name));
  CHECK_OK(strcmp(name, "holder"));
  await_sleep(&contender_id);
  run_in_thread(come_later, NULL);
  signalled = 0;
  CHECK_OK(pthread_kill(holder, SIGUSR1));
  while (signalled == 0) sched_yield();
  stop_and_resume();

  pthread_barrier_wait(&barrier);
  join_thread(holder);
  join_thread(contender);
  CHECK_EQ(pthread_mutex_lock(&robust), EOWNERDEAD);
  static pthread_t main_thread;
  main_thread = pthread_self();
  start_thread(outlive_main, &main_thread);
  pthread_exit(NULL);
}

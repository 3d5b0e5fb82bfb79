/* A writer or reader of named objects; see obey.h. */
#include <fcntl.h>
#include <malloc.h>
#include <semaphore.h>
#include <stdatomic.h>
#include <sys/mman.h>

#include "obey.h"

static struct nvobject found;

static char* object(void) {
  CHECK(nvdescribe(name, &found) == 0);
  return found.address;
}

/* NAME SEED KIB: makes the object if need be, and fills it in one region. */
static void fill(void) {
  nvbegin();
  char* bytes = nvmalloc(second * KIB, name);
  answer_if(bytes);
  if (bytes) fill_pattern(bytes, second * KIB, first);
  nvend();
}

/* NAME SEED */
static void has(void) {
  answer = nvdescribe(name, &found) != 0                   ? "missing"
           : has_pattern(found.address, found.size, first) ? "ok"
                                                           : "differs";
}

/* NAME KIB: an object that is never touched. */
static void reserve(void) { answer_if(nvmalloc(first * KIB, name)); }
/* NAME KIB VALUE, for the byte that lies so far into it. */
static void poke(void) {
  nvbegin();
  object()[first * KIB] = (char)second;
  nvend();
}
static void peek(void) { answer = object()[first * KIB] == second ? "ok" : "differs"; }

static void release(void) { nvfree(object()); }
static void release_by_free(void) { free(object()); }
static void anonymous(void) { answer_if(nvmalloc(16, NULL)); }
static void resize(void) { answer_if(nvrealloc(object(), MIB)); }
static void rename_it(void) { answer_if(nvrename(name, "renamed") == 0); }
static void name_it(void) { answer_if(nvname(object(), 1, "named", 0) == 0); }
static void declared_write(void) { nvwrite(object(), "x", 1); }
static void protect(void) { answer_if(mprotect((void*)((uintptr_t)object() & -PAGE), PAGE, PROT_READ) == 0); }
static void usable(void) { answer = malloc_usable_size(object()) >= found.size ? "ok" : "differs"; }
static void crashed(void) { answer = nvcrashed() ? "yes" : "no"; }
static void durable(void) { answer_if(nvsync() == 0); }
static void begin(void) { nvbegin(); }
static void end(void) { nvend(); }
static void undo(void) { nvabort(); }
static void open_it(void) { answer_if(nvopen(name) == 0); }
static void move_away(void) { answer_if(chdir("/") == 0); }
static void statistics(void) { answer_if(nvstats(&(struct nvstats){0}) == 0); }

static void count_names(void) {
  static char text[24];
  int count = 0;
  for (size_t cursor = 0; nvlist(&cursor, &found);) count++;
  sprintf(text, "%d", count);
  answer = text;
}

static void read_into(void) {
  const int zeros = open("/dev/zero", O_RDONLY);
  answer_if(read(zeros, object(), 16) == 16);
  close(zeros);
}

/* NAME SEED: the kernel is the first to touch the object. */
static void write_out(void) {
  const int file = memfd_create("copy", 0);
  const char* bytes = object();
  CHECK(write(file, bytes, found.size) == (ssize_t)found.size);
  void* copy = mmap(NULL, found.size, PROT_READ, MAP_SHARED, file, 0);
  answer = has_pattern(copy, found.size, first) ? "ok" : "differs";
}

/* NAME SEED */
static void fork_and_look(void) {
  const pid_t child = fork();
  if (child == 0) {
    CHECK(has_pattern(object(), found.size, first));
    CHECK_ERRNO(nvrefresh() == -1, EPERM);
    _exit(0);
  }
  expect_success_of(child);
}

static void fork_and_write(void) {
  const pid_t child = fork();
  if (child == 0) {
    poke();
    _exit(0);
  }
  int status = 0;
  CHECK(child > 0 && waitpid(child, &status, 0) == child);
  answer = status == 0 ? "ok" : "failed";
}

/* The child outlives its parent, and has none of its streams. */
static void fork_and_stay(void) {
  const pid_t child = fork();
  CHECK(child >= 0);
  if (child != 0) return;
  close_range(0, 2, 0);
  for (;;) pause();
}

static void start_again(void) {
  puts("ok");
  fflush(stdout);
  execl("/proc/self/exe", "puppet", NULL);
  CHECK(false);
}

struct guarded {
  pthread_mutex_t mutex, recursive;
  pthread_rwlock_t rwlock;
  pthread_spinlock_t spinlock;
  pthread_cond_t condition;
  pthread_once_t once;
  sem_t semaphore;
  long value;
};

static struct guarded* guarded(void) { return nvmalloc(sizeof(struct guarded), "guarded"); }

/* As a program that does so at each start. */
static void make_locks(void) {
  struct guarded* locks = guarded();
  pthread_mutexattr_t recursive;
  pthread_mutexattr_init(&recursive);
  pthread_mutexattr_settype(&recursive, PTHREAD_MUTEX_RECURSIVE);
  CHECK(pthread_mutex_init(&locks->recursive, &recursive) == 0);
  CHECK(pthread_rwlock_init(&locks->rwlock, NULL) == 0);
  CHECK(pthread_spin_init(&locks->spinlock, 0) == 0);
  CHECK(pthread_cond_init(&locks->condition, NULL) == 0);
  CHECK(sem_init(&locks->semaphore, 0, 1) == 0);
}

static int once_count;
static void count_once(void) { once_count++; }

/* They are ignored, so that the state goes on while the writer holds them. */
static void hold_locks(void) {
  struct guarded* locks = guarded();
  nvignore(&locks->mutex);
  nvignore(&locks->recursive);
  nvignore(&locks->rwlock);
  nvignore((void*)&locks->spinlock);
  CHECK(pthread_mutex_lock(&locks->mutex) == 0 && pthread_mutex_lock(&locks->recursive) == 0);
  CHECK(pthread_rwlock_wrlock(&locks->rwlock) == 0 && pthread_spin_lock(&locks->spinlock) == 0);
  CHECK(sem_wait(&locks->semaphore) == 0);
  nvbegin();
  locks->value = 1;
  nvend();
}

static void* find_locked(void* unused) {
  CHECK(pthread_mutex_trylock(&guarded()->mutex) == EBUSY &&
        pthread_rwlock_tryrdlock(&guarded()->rwlock) == EBUSY);
  return unused;
}

static void use_locks(void) {
  struct guarded* locks = guarded();
  CHECK(pthread_mutex_trylock(&locks->mutex) == 0 && pthread_rwlock_trywrlock(&locks->rwlock) == 0);
  CHECK(pthread_mutex_trylock(&locks->recursive) == 0 && pthread_mutex_trylock(&locks->recursive) == 0);
  CHECK(pthread_spin_trylock(&locks->spinlock) == 0 && sem_trywait(&locks->semaphore) == 0);
  CHECK(locks->value == 1);
  join_thread(start_thread(find_locked, 0));
  CHECK(pthread_cond_timedwait(&locks->condition, &locks->mutex, &(struct timespec){0}) == ETIMEDOUT);
  CHECK(pthread_once(&locks->once, count_once) == 0 && pthread_once(&locks->once, count_once) == 0);
  CHECK(once_count == 1 && sem_post(&locks->semaphore) == 0 && pthread_spin_unlock(&locks->spinlock) == 0);
  CHECK(pthread_mutex_unlock(&locks->recursive) == 0 && pthread_mutex_unlock(&locks->recursive) == 0);
  CHECK(pthread_rwlock_unlock(&locks->rwlock) == 0 && pthread_mutex_unlock(&locks->mutex) == 0);
}

/* A second thread that lives from one order to the next. It looks at the object once it is told to. */
static sem_t has_looked, may_look;
static pthread_t other;

static void* wait_and_look(void* locks) {
  static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
  if (locks) pthread_mutex_lock(&mutex);
  peek();
  sem_post(&has_looked);
  sem_wait(&may_look);
  has();
  if (locks) pthread_mutex_unlock(&mutex);
  return NULL;
}

static void start_other(bool locks) {
  CHECK(sem_init(&has_looked, 0, 0) == 0 && sem_init(&may_look, 0, 0) == 0);
  other = start_thread(wait_and_look, locks);
  sem_wait(&has_looked);
  answer = "ok";
}

static void other_waits(void) { start_other(false); }
static void other_locks(void) { start_other(true); }
static void other_has(void) {
  sem_post(&may_look);
  join_thread(other);
}

/* The writer gives all words of "turns" the same number, turn after turn. Readers must never see two. */
enum { TURN_WORDS = 64, TURN_STRIDE = 2048 };
static atomic_bool is_over;
static pthread_t crew[3];

struct turns {
  pthread_rwlock_t lock;
  long words[TURN_WORDS][TURN_STRIDE];
};

static struct turns* turns(void) { return nvmalloc(sizeof(struct turns), "turns"); }

static void take_turn(void) {
  struct turns* all = turns();
  pthread_rwlock_wrlock(&all->lock);
  for (int i = 0; i < TURN_WORDS; i++) all->words[i][0]++;
  pthread_rwlock_unlock(&all->lock);
}

static void* keep_taking_turns(void* unused) {
  for (; !is_over; usleep(50)) take_turn();
  return unused;
}

static long look_at_turn(void) {
  struct turns* all = turns();
  pthread_rwlock_rdlock(&all->lock);
  const long turn = all->words[0][0];
  for (int i = 1; i < TURN_WORDS; i++) {
    if (i % 16 == 0) usleep(20);
    CHECK(all->words[i][0] == turn);
  }
  pthread_rwlock_unlock(&all->lock);
  return turn;
}

static void* keep_looking(void* refreshes) {
  for (long last = 0; !is_over;) {
    const long turn = look_at_turn();
    CHECK(turn >= last);
    last = turn;
    if (refreshes) CHECK(nvrefresh() >= 0);
  }
  return NULL;
}

static void start_crew(void) {
  take_turn();
  for (size_t i = 0; i < COUNT(crew); i++) crew[i] = start_thread(keep_taking_turns, 0);
}

static void start_watchers(void) {
  for (size_t i = 0; i < COUNT(crew); i++) crew[i] = start_thread(keep_looking, i == 0);
}

/* - COUNT: until it has seen that many states. */
static void follow_turns(void) {
  for (long seen = 0, last = 0; seen < first;) {
    CHECK(nvrefresh() >= 0);
    const long turn = look_at_turn();
    seen += turn != last;
    last = turn;
  }
}

static void stop_threads(void) {
  is_over = true;
  for (size_t i = 0; i < COUNT(crew); i++) join_thread(crew[i]);
}

/* - COUNT */
static void take_turns(void) {
  for (long i = 0; i < first; i++) take_turn();
}

int main(void) {
  static const struct test_case known[] = {
      CASE(fill),       CASE(has),           CASE(reserve),         CASE(poke),          CASE(peek),
      CASE(refresh),    CASE(release),       CASE(release_by_free), CASE(anonymous),     CASE(resize),
      CASE(rename_it),  CASE(name_it),       CASE(declared_write),  CASE(protect),       CASE(usable),
      CASE(crashed),    CASE(durable),       CASE(begin),           CASE(end),           CASE(undo),
      CASE(open_it),    CASE(move_away),     CASE(statistics),      CASE(count_names),   CASE(read_into),
      CASE(write_out),  CASE(fork_and_look), CASE(fork_and_write),  CASE(fork_and_stay), CASE(start_again),
      CASE(make_locks), CASE(hold_locks),    CASE(use_locks),       CASE(other_waits),   CASE(other_locks),
      CASE(other_has),  CASE(start_crew),    CASE(start_watchers),  CASE(follow_turns),  CASE(stop_threads),
      CASE(take_turns)};
  return obey(known, COUNT(known));
}

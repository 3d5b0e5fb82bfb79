/* dead_owners CASE [HOW]: a thread ends in the middle of an update, with a robust mutex. */
#include "holder.h"

static const char* how;
static pthread_mutex_t* robust;
static pthread_mutex_t second;

static bool is(const char* name) { return strcmp(how, name) == 0; }

static void make_robust(pthread_mutex_t* mutex) {
  pthread_mutexattr_t attributes;
  CHECK(pthread_mutexattr_init(&attributes) == 0 &&
        pthread_mutexattr_setrobust(&attributes, PTHREAD_MUTEX_ROBUST) == 0 &&
        pthread_mutex_init(mutex, &attributes) == 0);
}

static void* die(void* writes) {
  CHECK(pthread_mutex_lock(robust) == 0);
  if (is("two")) CHECK(pthread_mutex_lock(&second) == 0);
  if (writes != NULL) pair->held = 1;
  if (is("cancel")) CHECK(pthread_cancel(pthread_self()) == 0 && pause() == 0);
  return NULL;
}

static void* do_nothing(void* unused) { return unused; }

/* The second thread gets the first one's slot. */
static void leave_half_an_update(void) {
  join_thread(start_thread(die, true));
  join_thread(start_thread(do_nothing, 0));
}

static void begin_repair(void) {
  CHECK(pthread_mutex_lock(robust) == EOWNERDEAD && pair->held == 1);
  CHECK(pthread_mutex_consistent(robust) == 0);
}

static void repair(void) {
  begin_repair();
  pair->finished = 1;
  CHECK(pthread_mutex_unlock(robust) == 0);
}

/* Waits for as long as nvsync would take to commit, if it could. */
static void* try_to_sync(void* unused) {
  nvsync();
  return unused;
}

static void crashes_unrepaired(void) {
  leave_half_an_update();
  nvsync();
  crash();
}

static void crashes_in_the_repair(void) {
  leave_half_an_update();
  begin_repair();
  join_thread(start_thread(try_to_sync, 0));
  crash();
}

static void crashes_repaired(void) {
  leave_half_an_update();
  repair();
  CHECK(nvsync() == 0);
  crash();
}

static void exits_unrepaired(void) { leave_half_an_update(); }

static void exits_in_the_repair(void) {
  leave_half_an_update();
  begin_repair();
}

static void exits_repaired(void) {
  leave_half_an_update();
  repair();
}

static void gives_the_mutex_up(void) {
  leave_half_an_update();
  CHECK(pthread_mutex_lock(robust) == EOWNERDEAD && pthread_mutex_unlock(robust) == 0);
  if (!is("anew")) return;
  CHECK(pthread_mutex_destroy(robust) == 0);
  *pair = (struct pair){2, 2};
}

static void unlocks_before_the_repair(void) {
  leave_half_an_update();
  pthread_mutex_lock(&inner_lock);
  pair->finished = pair->held;
  pthread_mutex_unlock(&inner_lock);
}

static void owner_wrote_nothing(void) {
  join_thread(start_thread(die, false));
  pair->finished = 1;
}

/* With shared pages, only the first write since a commit faults by itself. */
static void* update_and_be_cancelled(void* unused) {
  for (int round = 0; round < 20000; round++) {
    pthread_mutex_lock(&outer_lock);
    pair->finished = 0;
    pthread_mutex_unlock(&outer_lock);
  }
  pthread_mutex_lock(&outer_lock);
  if (is("writing")) pair->held = 1;
  CHECK(pthread_cancel(pthread_self()) == 0 && pause() == 0);
  return unused;
}

static void cancelled_after_a_burst(void) { join_thread(start_thread(update_and_be_cancelled, 0)); }

int main(int argc, char** argv) {
  static const struct test_case cases[] = {CASE(crashes_unrepaired),
                                           CASE(crashes_in_the_repair),
                                           CASE(crashes_repaired),
                                           CASE(exits_unrepaired),
                                           CASE(exits_in_the_repair),
                                           CASE(exits_repaired),
                                           CASE(gives_the_mutex_up),
                                           CASE(unlocks_before_the_repair),
                                           CASE(owner_wrote_nothing),
                                           CASE(cancelled_after_a_burst),
                                           CASE(show_pair)};
  static pthread_mutex_t volatile_mutex;
  CHECK(argc > 1);
  how = argc > 2 ? argv[2] : "";
  robust = is("persistent") ? nvmalloc(sizeof(pthread_mutex_t), "mutex") : &volatile_mutex;
  make_robust(robust);
  make_robust(&second);
  open_pair();
  return run_case(argv[1], cases, COUNT(cases));
}

/* endings CASE [HOW]: exits and execs amid regions. */
#include <err.h>
#include <fcntl.h>

#include "holder.h"

static const char* how;

static bool is(const char* name) { return strcmp(how, name) == 0; }

static void exit_at_once(int signal) {
  (void)signal;
  _exit(0);
}

static void leave(void) {
  if (is("errx")) errx(7, "giving up");
  if (is("handler")) CHECK(signal(SIGTERM, exit_at_once) != SIG_ERR && raise(SIGTERM) == 0);
  if (is("quick")) quick_exit(0);
  if (is("exec")) {
    execlp("true", "true", NULL);
    err(9, "exec");
  }
  exit(is("own_status") ? 7 : 0);
}

static void finish_region(void) {
  pthread_mutex_lock(&inner_lock);
  pair->finished = 1;
  pthread_mutex_unlock(&inner_lock);
}

/* As a careless clean-up would. */
static void unlock_and_go_on(void) {
  pthread_mutex_unlock(&outer_lock);
  pthread_mutex_lock(&inner_lock);
  pair->finished += 10;
  pthread_mutex_unlock(&inner_lock);
}

static void unlock_on_exit(int status, void* unused) {
  (void)status;
  (void)unused;
  unlock_and_go_on();
}

__attribute__((destructor)) static void destruct(void) {
  if (is("destructor")) unlock_and_go_on();
}

static void* leave_half_way(void* unused) {
  pthread_mutex_lock(&outer_lock);
  if (is("atexit") || is("worker")) atexit(unlock_and_go_on);
  if (is("on_exit")) on_exit(unlock_on_exit, NULL);
  if (is("quick")) at_quick_exit(unlock_and_go_on);
  pair->held = 1;
  leave();
  return unused;
}

static void in_region(void) {
  finish_region();
  CHECK(nvsync() == 0);
  if (is("worker")) join_thread(start_thread(leave_half_way, 0));
  leave_half_way(NULL);
}

static void in_region_after_unsynced(void) {
  finish_region();
  leave_half_way(NULL);
}

static void write_in_handler(void) { pair->held = 2; }

static void quiesce(void) {
  static pthread_rwlock_t shared = PTHREAD_RWLOCK_INITIALIZER;
  if (is("atexit")) atexit(write_in_handler);
  if (is("nvbegin")) {
    nvbegin();
  } else {
    CHECK((is("rdlock") ? pthread_rwlock_rdlock(&shared) : pthread_mutex_lock(&outer_lock)) == 0);
  }
  if (is("nested")) CHECK(pthread_mutex_lock(&inner_lock) == 0 && pthread_mutex_unlock(&inner_lock) == 0);
  leave();
}

static void quiesces_after_region(void) {
  finish_region();
  quiesce();
}

static void quiesces_after_plain_write(void) {
  pair->finished = 1;
  quiesce();
}

static void quiesces_after_a_burst(void) {
  for (int round = 0; round < 200000; round++) {
    pthread_mutex_lock(&outer_lock);
    pair->finished++;
    pthread_mutex_unlock(&outer_lock);
  }
  pair->held = 1;
  pthread_mutex_lock(&outer_lock);
}

static void in_region_after_plain_write(void) {
  CHECK(nvsync() == 0);
  pair->finished = 1;
  leave_half_way(NULL);
}

static void* leave_without_writing(void* unused) {
  await_flag(&is_ending);
  pthread_mutex_lock(&outer_lock);
  leave();
  return unused;
}

static void in_empty_region(void) {
  start_thread(leave_without_writing, 0);
  finish_region();
  is_ending = true;
  pause();
}

static void handler_makes_region(void) { atexit(finish_region); }

static void stay_a_while(void) { usleep(1200000); }

static void stay_for_ever(void) { pause(); }

static void beside_long_region(void) {
  start_holder(stay_a_while);
  copy_held();
  leave();
}

static void beside_endless_region(void) {
  start_holder(stay_for_ever);
  copy_held();
  leave();
}

static void beside_unneeded_region(void) {
  finish_region();
  CHECK(nvsync() == 0);
  start_holder(stay_for_ever);
  leave();
}

static int tally;

/* Each byte in the file stands for a region that has ended. */
static void* count_for_ever(void* lock) {
  for (;;) {
    pthread_mutex_lock(lock);
    pthread_mutex_lock(&inner_lock);
    pair->finished++;
    pthread_mutex_unlock(&inner_lock);
    pthread_mutex_unlock(lock);
    CHECK(write(tally, "", 1) == 1);
    has_published = true;
  }
  return NULL;
}

static void beside_busy_threads(void) {
  static pthread_mutex_t locks[3];
  CHECK((tally = open("tally", O_WRONLY | O_CREAT | O_TRUNC | O_APPEND, 0600)) >= 0);
  for (size_t i = 0; i < COUNT(locks); i++) start_thread(count_for_ever, (uintptr_t)&locks[i]);
  await_flag(&has_published);
  usleep(5000);
  leave();
}

static void* write_and_spin(void* unused) {
  pthread_mutex_lock(&outer_lock);
  pair->finished = 1;
  has_published = true;
  while (!is_ending) continue;
  return unused;
}

static void unlocked_for_a_busy_thread(void) {
  start_thread(write_and_spin, 0);
  await_flag(&has_published);
  pthread_mutex_unlock(&outer_lock);
}

static void repair(void* unused) {
  (void)unused;
  pair->held = 2;
  pthread_mutex_unlock(&outer_lock);
}

static void* await_cancellation(void* unused) {
  pthread_mutex_lock(&outer_lock);
  pair->held = 1;
  has_published = true;
  if (!is("repaired")) pause();
  pthread_cleanup_push(repair, NULL);
  pause();
  pthread_cleanup_pop(0);
  return unused;
}

static void cancelled(void) {
  const pthread_t thread = start_thread(await_cancellation, 0);
  await_flag(&has_published);
  CHECK(pthread_cancel(thread) == 0);
  join_thread(thread);
}

static void on_full_disk(void) {
  for (int i = 0; i < 100; i++) {
    nvbegin();
    memset(nvmalloc(100000, NULL), 1, 100000);
    nvend();
  }
  leave();
}

int main(int argc, char** argv) {
  static const struct test_case cases[] = {CASE(in_region),
                                           CASE(in_region_after_unsynced),
                                           CASE(in_empty_region),
                                           CASE(quiesces_after_region),
                                           CASE(quiesces_after_plain_write),
                                           CASE(quiesces_after_a_burst),
                                           CASE(in_region_after_plain_write),
                                           CASE(handler_makes_region),
                                           CASE(beside_long_region),
                                           CASE(beside_endless_region),
                                           CASE(beside_unneeded_region),
                                           CASE(beside_busy_threads),
                                           CASE(on_full_disk),
                                           CASE(unlocked_for_a_busy_thread),
                                           CASE(cancelled),
                                           CASE(show_pair)};
  CHECK(argc > 1);
  how = argc > 2 ? argv[2] : "";
  open_pair();
  return run_case(argv[1], cases, COUNT(cases));
}

/* durable_unlock CASE [KIND]: regions that end under NVTHREADS_SYNC=unlock while another is open. */
#include <poll.h>
#include <semaphore.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/socket.h>
#include <threads.h>

#include "holder.h"

static const char* kind;
static atomic_bool is_releasing;

static bool is(const char* name) { return strcmp(kind, name) == 0; }

static void stay_briefly(void) {
  await_flag(&is_releasing);
  usleep(30000);
}

static void copy_inside(void) {
  copy_held();
  is_releasing = true;
}

static void* copy_and_leave(void* lock) {
  pthread_mutex_lock(lock);
  copy_inside();
  return NULL;
}

static void release_of_some_kind(void) {
  static pthread_mutex_t mutex;
  static pthread_cond_t condition;
  static pthread_rwlock_t rwlock;
  static pthread_spinlock_t spinlock;
  static mtx_t c11_mutex;
  static cnd_t c11_condition;
  const struct timespec past = {0};
  CHECK(pthread_spin_init(&spinlock, 0) == 0 && mtx_init(&c11_mutex, mtx_plain) == thrd_success);
  if (is("mutex") || is("condition")) pthread_mutex_lock(&mutex);
  if (is("rwlock")) pthread_rwlock_wrlock(&rwlock);
  if (is("spinlock")) pthread_spin_lock(&spinlock);
  if (is("c11") || is("c11_condition")) mtx_lock(&c11_mutex);
  if (is("nvend")) nvbegin();
  is("thread_exit") ? join_thread(start_thread(copy_and_leave, (uintptr_t)&mutex)) : copy_inside();
  if (is("mutex")) pthread_mutex_unlock(&mutex);
  if (is("rwlock")) pthread_rwlock_unlock(&rwlock);
  if (is("spinlock")) pthread_spin_unlock(&spinlock);
  if (is("c11")) mtx_unlock(&c11_mutex);
  if (is("nvend")) nvend();
  if (is("condition")) {
    CHECK(pthread_cond_timedwait(&condition, &mutex, &past) == ETIMEDOUT);
    CHECK(pthread_mutex_trylock(&mutex) == EBUSY);
  }
  while (is("c11_condition") && cnd_timedwait(&c11_condition, &c11_mutex, &past) != thrd_timedout) continue;
}

static void waits(void) {
  start_holder(stay_briefly);
  release_of_some_kind();
  CHECK(is_ending);
  crash();
}

static sem_t go_on;
static pthread_t main_thread;
static int ends[2];
static pthread_barrier_t barrier;

static void post(int signal) {
  (void)signal;
  sem_post(&go_on);
}

static void* post_late(void* unused) {
  usleep(1200000);
  post(0);
  return unused;
}

static void* idle(void* unused) {
  for (;;) usleep(20000);
  return unused;
}

static void block(void) {
  static pthread_mutex_t mutex;
  static pthread_cond_t never;
  char byte;
  if (is("join")) pthread_join(main_thread, NULL);
  if (is("barrier")) pthread_barrier_wait(&barrier);
  if (is("pipe") || is("child")) CHECK(read(ends[0], &byte, 1) == 1);
  if (is("socket") || is("childs_socket")) CHECK(recv(ends[0], &byte, 1, 0) == 1);
  if (is("socket_timeout")) {
    const struct timeval timeout = {1, 200000};
    CHECK(setsockopt(ends[0], SOL_SOCKET, SO_RCVTIMEO, &timeout, sizeof timeout) == 0);
    CHECK_ERRNO(recv(ends[0], &byte, 1, 0) == -1, EAGAIN);
  }
  struct pollfd polled = {ends[0], POLLIN, 0};
  if (is("poll") || is("childs_poll")) CHECK(poll(&polled, 1, -1) == 1);
  if (is("ppoll")) CHECK(ppoll(&polled, 1, NULL, NULL) == 1);
  if (is("poll_timeout")) CHECK(poll(&polled, 1, 1200) == 0);
  if (is("eventfd") || is("childs_eventfd")) CHECK(eventfd_read(ends[0], &(eventfd_t){0}) == 0);
  fd_set readable = {0};
  FD_SET(ends[0], &readable);
  if (is("select") || is("childs_select")) CHECK(select(ends[0] + 1, &readable, NULL, NULL, NULL) == 1);
  if (is("select_timeout"))
    CHECK(select(ends[0] + 1, &readable, NULL, NULL, &(struct timeval){1, 200000}) == 0);
  if (strstr(kind, "epoll") != NULL) {
    struct epoll_event event = {EPOLLIN, {0}};
    const int set = epoll_create1(0);
    CHECK(epoll_ctl(set, EPOLL_CTL_ADD, ends[0], &event) == 0);
    CHECK(epoll_wait(set, &event, 1, is("epoll_timeout") ? 1200 : -1) >= 0);
  }
  if (is("condition")) CHECK(pthread_mutex_lock(&mutex) == 0 && pthread_cond_wait(&never, &mutex) == 0);
  if (is("semaphore") || is("helper") || is("alarm")) CHECK(TEMP_FAILURE_RETRY(sem_wait(&go_on)) == 0);
}

static void* copy_and_crash(void* unused) {
  copy_held();
  CHECK(is_ending);
  crash();
  return unused;
}

/* The holder blocks. A helper, an alarm, a child or a timeout comes to wake it, if the kind says so. */
static void blocks(void) {
  CHECK(sem_init(&go_on, 0, 0) == 0 && pipe(ends) == 0 && pthread_barrier_init(&barrier, NULL, 2) == 0);
  if (strstr(kind, "socket") != NULL) CHECK(socketpair(AF_UNIX, SOCK_STREAM, 0, ends) == 0);
  if (strstr(kind, "eventfd") != NULL) ends[0] = ends[1] = eventfd(0, 0);
  main_thread = pthread_self();
  if (is("join")) start_thread(idle, 0);
  if (is("helper")) start_thread(post_late, 0);
  if (is("alarm")) CHECK(signal(SIGALRM, post) != SIG_ERR && alarm(2) == 0);
  if (strstr(kind, "child") != NULL && fork() == 0) {
    usleep(1200000);
    _exit(eventfd_write(ends[1], 1));
  }
  start_holder(block);
  if (is("barrier")) join_thread(start_thread(copy_and_crash, 0));
  copy_and_crash(NULL);
}

static void await_post(void) { sem_wait(&go_on); }

/* Neither a region that only reads nor a post has anything to acknowledge. */
static void reads_and_posts(void) {
  CHECK(sem_init(&go_on, 0, 0) == 0);
  start_holder(await_post);
  pthread_mutex_lock(&inner_lock);
  CHECK(pair->held == 1);
  pthread_mutex_unlock(&inner_lock);
  pair->finished = 1;
  sem_post(&go_on);
  CHECK(nvsync() == 0);
  crash();
}

static void* hold_without_writing(void* unused) {
  pthread_mutex_lock(&outer_lock);
  has_published = true;
  await_post();
  return unused;
}

static void beside_an_empty_region(void) {
  CHECK(sem_init(&go_on, 0, 0) == 0);
  start_thread(hold_without_writing, 0);
  await_flag(&has_published);
  nvbegin();
  pair->finished = 1;
  nvend();
  crash();
}

/* Prints the number of each region that has ended. */
static void fills_disk(void) {
  for (int i = 1; i <= 200; i++) {
    pthread_mutex_lock(&inner_lock);
    memset(nvmalloc(100000, NULL), 1, 100000);
    pair->finished = i;
    pthread_mutex_unlock(&inner_lock);
    dprintf(STDOUT_FILENO, "%d\n", i);
  }
}

int main(int argc, char** argv) {
  static const struct test_case cases[] = {CASE(waits),           CASE(blocks),
                                           CASE(reads_and_posts), CASE(beside_an_empty_region),
                                           CASE(fills_disk),      CASE(show_pair)};
  CHECK(argc > 1);
  kind = argc > 2 ? argv[2] : "";
  open_pair();
  return run_case(argv[1], cases, COUNT(cases));
}

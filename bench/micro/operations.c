/* A plain pthreads program that times one operation.
 *
 *   operations NAME COUNT    warms up, then performs it COUNT times; see report.h for the result
 *   operations               exits at once, for timing start-up
 *
 * The loop runs in a worker while the main thread waits. With one thread only, glibc would leave the atomic
 * instructions out of its locks, and the library would not have started.
 */
#include <fcntl.h>
#include <poll.h>
#include <sys/mman.h>
#include <sys/random.h>
#include <unistd.h>

#include "../common/bench.h"
#include "report.h"

enum { PAGE = 4096, HOT_PAGES = 8 };

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static volatile long* pages;
static int zero_device, null_device;

static void require(bool success, const char* what) {
  if (!success) fail("%s: %m", what);
}

static void lock_and_unlock(long count) {
  for (long i = 0; i < count; i++) {
    pthread_mutex_lock(&mutex);
    pthread_mutex_unlock(&mutex);
  }
}

static void update_hot_pages(long count) {
  for (long i = 0; i < count; i++) {
    pthread_mutex_lock(&mutex);
    pages[i % HOT_PAGES * (PAGE / sizeof *pages)]++;
    pthread_mutex_unlock(&mutex);
  }
}

static void call_getuid(long count) {
  for (long i = 0; i < count; i++) require(getuid() != (uid_t)-1, "getuid");
}

static void read_zeroes(long count) {
  char buffer[64];
  for (long i = 0; i < count; i++) require(read(zero_device, buffer, sizeof buffer) == sizeof buffer, "read");
}

static void write_to_null(long count) {
  const char buffer[64] = "";
  for (long i = 0; i < count; i++)
    require(write(null_device, buffer, sizeof buffer) == sizeof buffer, "write");
}

/* From 2.41 on, glibc has another path for a thread that cannot be cancelled, such as a program's only one.
 */
static void read_alone(long count) {
  pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, NULL);
  read_zeroes(count);
}

static void poll_zeroes(long count) {
  struct pollfd entry = {zero_device, POLLIN, 0};
  for (long i = 0; i < count; i++) require(poll(&entry, 1, 0) == 1, "poll");
}

static void draw_random_bytes(long count) {
  char buffer[16];
  for (long i = 0; i < count; i++) require(getrandom(buffer, sizeof buffer, 0) == sizeof buffer, "getrandom");
}

static void* do_nothing(void* unused) { return unused; }

static void create_and_join(long count) {
  for (long i = 0; i < count; i++) join_thread(start_thread(do_nothing, NULL));
}

static pthread_barrier_t crowd;

static void* wait_for_crowd(void* unused) {
  pthread_barrier_wait(&crowd);
  return unused;
}

static void create_all_then_join(long count) {
  pthread_t* threads = calloc(count, sizeof *threads);
  require(threads != NULL && pthread_barrier_init(&crowd, NULL, count + 1) == 0, "a barrier");
  for (long i = 0; i < count; i++) threads[i] = start_thread(wait_for_crowd, NULL);
  pthread_barrier_wait(&crowd);
  for (long i = 0; i < count; i++) join_thread(threads[i]);
  free(threads);
}

static const struct operation {
  const char* name;
  void (*repeat)(long count);
} operations[] = {
    {"lock", lock_and_unlock},       {"update", update_hot_pages}, {"getuid", call_getuid},
    {"read", read_zeroes},           {"write", write_to_null},     {"thread", create_and_join},
    {"read-alone", read_alone},      {"poll", poll_zeroes},        {"getrandom", draw_random_bytes},
    {"crowd", create_all_then_join},
};

struct job {
  const struct operation* operation;
  long count;
  struct report* report;
};

static void* measure(void* argument) {
  const struct job* job = argument;
  const int self = gettid();
  job->operation->repeat(job->count / 4);

  const double start = seconds_now();
  job->report->measured_thread = self;
  job->operation->repeat(job->count);
  job->report->measured_thread = 0;
  job->report->nanoseconds = (seconds_now() - start) * 1e9 / (double)job->count;
  return NULL;
}

int main(int argc, char** argv) {
  if (argc == 1) return 0;
  struct job job = {.count = argc == 3 ? atol(argv[2]) : 0};
  for (size_t i = 0; i < sizeof operations / sizeof *operations; i++)
    if (strcmp(argv[1], operations[i].name) == 0) job.operation = &operations[i];
  if (!job.operation || job.count <= 0) {
    fputs("usage: operations [NAME COUNT]\n", stderr);
    return 2;
  }

  job.report = mmap(NULL, sizeof *job.report, PROT_READ | PROT_WRITE, MAP_SHARED, REPORT_DESCRIPTOR, 0);
  require(job.report != MAP_FAILED, "mmap of the report");
  require((zero_device = open("/dev/zero", O_RDONLY)) >= 0, "/dev/zero");
  require((null_device = open("/dev/null", O_WRONLY)) >= 0, "/dev/null");
  /* Written whatever the operation is, so that every one is measured with the persistent heap in use. */
  require((pages = aligned_alloc(PAGE, (size_t)HOT_PAGES * PAGE)), "aligned_alloc");
  for (size_t i = 0; i < (size_t)HOT_PAGES * PAGE / sizeof *pages; i++) pages[i] = 1;

  join_thread(start_thread(measure, &job));
  return 0;
}

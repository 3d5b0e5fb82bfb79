/* Keeps a counter in the heap, and one with each feature that it is compiled for. A thread adds 1 to them
 * all, commits, waits for the end of its input, and is killed while it adds again, unless the file "spared"
 * exists. Then the features' counters are printed.
 *
 *   counters            commits with a sync, if a feature has one
 *   counters unlock     leaves that to its unlocks
 *   counters stop       commits by being stopped, as a job, and also prints whether it began before the kill
 *   counters trespass   reads a domain that it has not been granted
 *   counters borrow     reads another thread's heap
 *   counters overread   reads past the end of its first counter
 */
#include <signal.h>
#include <stdbool.h>
#include <stdlib.h>
#include <sys/mman.h>

#include "../conformance/common/threading.h"
#include "nvpool.h"
#include "nvthreads.h"
#include "petamem.h"
#include "smv_lib.h"

enum { kUnlocks = 41 };

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static const char* manner;
static long* counters[8];
static int count;

static bool is_asked_to(const char* word) { return strcmp(manner, word) == 0; }
static bool is_spared(void) { return access("spared", F_OK) == 0; }

static void add_to_all(volatile char* digit, int amount) {
  CHECK_OK(pthread_mutex_lock(&lock));
  *digit = (char)(*digit + amount);
  for (int i = 0; i < count; i++) *counters[i] += amount;
}

static void find_counters(void) {
#ifdef NAMES
  counters[count++] = nvmalloc(sizeof(long), "counter");
#endif
#ifdef SPACES
  int* ids;
  const int other = petamem_recover(&ids) > 1 ? ids[1] : petamem_create();
  counters[count++] = petamem_malloc("counter", other, sizeof(long));
  CHECK_OK(petamem_switch_ams(petamem_get_id(), other));
#endif
#ifdef POOLS
  nvpool* pool = nvpool_open("pool");
  if (pool == NULL) pool = nvpool_create("pool", 1 << 20);
  CHECK_OK(nvpool_attach(pool, NVPOOL_READ_WRITE));
  counters[count++] = nvpool_pointer(nvpool_root(pool, sizeof(long)));
#endif
#ifdef FILES
  const int file = open("data", O_RDWR | O_CREAT, 0600);
  CHECK_OK(ftruncate(file, sizeof(long)));
  counters[count++] = mmap(NULL, sizeof(long), PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
#endif
}

/* The test looks for this text in the store. */
static volatile char* new_digit_in_the_heap(void) {
  static const char kText[] = "the heap's counter is 0";
  char* text = malloc(sizeof kText);
  CHECK(text != NULL);
  return strcpy(text, kText) + strlen(kText) - 1;
}

static void commit(void) {
  if (is_asked_to("unlock")) return;
  if (is_asked_to("stop")) {
    /* A signal to the group counts as one from outside. The test makes the file once the job has stopped. */
    CHECK_OK(kill(0, SIGTERM));
    while (access("stopped", F_OK) != 0) usleep(1000);
  }
#if defined NAMES || defined SPACES || defined POOLS
  CHECK_OK(nvsync());
#elif defined FILES
  CHECK_OK(msync(counters[0], sizeof(long), MS_SYNC));
#endif
}

static void* work(void* unused) {
  volatile char* digit = new_digit_in_the_heap();
  /* The test waits to see a 1, which must mean that the last unlock has been logged. */
  for (int i = 0; i < kUnlocks; i++) {
    add_to_all(digit, i == kUnlocks - 1 ? 1 : i % 2 == 0 ? 3 : -3);
    CHECK_OK(pthread_mutex_unlock(&lock));
  }
  commit();
  CHECK_OK(read(STDIN_FILENO, &(char){0}, 1));
  CHECK(*digit == '1');
  if (is_spared()) return unused;
  add_to_all(digit, 1);
  CHECK_NEVER_RETURNS(raise(SIGKILL));
}

static void* read_secret(void* secret) { return *(volatile char*)secret == 7 ? secret : NULL; }

#ifdef VIEWS
static void use_views(void) {
  CHECK_OK(smv_main_init(1));
  const int domain = memdom_create(), view = smv_create();
  char* secret = memdom_alloc(domain, 1);
  *secret = 7;
  if (!is_asked_to("trespass")) memdom_priv_grant(domain, view, MEMDOM_READ);
  pthread_t thread;
  CHECK(smvthread_create(view, &thread, read_secret, secret) >= 0 && join_thread(thread) == secret);
}
#endif

int main(int argc, char** argv) {
  manner = argc > 1 ? argv[1] : "";
  const bool began_before_the_kill = !is_spared();
#ifdef VIEWS
  use_views();
#endif
  find_counters();
  if (is_asked_to("borrow")) run_in_thread(read_secret, strdup("\7"));
  if (is_asked_to("overread")) read_secret(counters[0] + 1);
  run_in_thread(work, NULL);
  for (int i = 0; i < count; i++) printf("%ld", *counters[i]);
  if (is_asked_to("stop")) fputs(began_before_the_kill ? "resumed" : "restarted", stdout);
}

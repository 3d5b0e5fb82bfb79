/* Keeps a counter with each feature that it is compiled for, and prints those that it finds. A thread adds 1
 * to them all, syncs, and is killed while it adds again, unless the file "spared" exists. */
#include <signal.h>
#include <stdlib.h>
#include <sys/mman.h>

#include "../conformance/common/threading.h"
#include "nvpool.h"
#include "nvthreads.h"
#include "petamem.h"
#include "smv_lib.h"

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static long* counters[8];
static int count;

static void add_to_all(void) {
  CHECK_OK(pthread_mutex_lock(&lock));
  for (int i = 0; i < count; i++) ++*counters[i];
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

static void* work(void* unused) {
  long* volatile block = malloc(sizeof *block);
  *block = 1;
  free(block);
  add_to_all();
  CHECK_OK(pthread_mutex_unlock(&lock));
#if defined NAMES || defined SPACES || defined POOLS
  CHECK_OK(nvsync());
#elif defined FILES
  CHECK_OK(msync(counters[0], sizeof(long), MS_SYNC));
#endif
  if (access("spared", F_OK) == 0) return unused;
  add_to_all();
  CHECK_NEVER_RETURNS(raise(SIGKILL));
}

#ifdef VIEWS
static void* read_secret(void* secret) { return *(volatile char*)secret == 7 ? secret : NULL; }

static void use_views(void) {
  CHECK_OK(smv_main_init(1));
  const int domain = memdom_create(), view = smv_create();
  char* secret = memdom_alloc(domain, 1);
  *secret = 7;
  memdom_priv_grant(domain, view, MEMDOM_READ);
  pthread_t thread;
  CHECK(smvthread_create(view, &thread, read_secret, secret) >= 0 && join_thread(thread) == secret);
}
#endif

int main(void) {
#ifdef VIEWS
  use_views();
#endif
  find_counters();
  run_in_thread(work, NULL);
  for (int i = 0; i < count; i++) printf("%ld", *counters[i]);
}

/* A writer or reader of pools and spaces; see obey.h. */
#include <nvpool.h>
#include <petamem.h>

#include "../obey.h"

static nvpool* pool;
static nvpool_id root;

/* NAME KIB, which is also the size of its root. */
static void create_pool(void) { answer_if((pool = nvpool_create(name, 2 * first * KIB))); }
static void open_pool(void) { answer_if((pool = nvpool_open(name))); }
static void close_pool(void) { answer_if(nvpool_close(pool) == 0); }
static void destroy_pool(void) { answer_if(nvpool_destroy(name) == 0); }
static void attach(void) { answer_if(nvpool_attach(pool, NVPOOL_READ_WRITE) == 0); }
static void detach(void) { answer_if(nvpool_detach(pool) == 0); }
/* - KIB */
static void find_root(void) { answer_if((root = nvpool_root(pool, first * KIB))); }
static void allocate(void) { answer_if(nvpool_alloc(pool, 16)); }
static void free_root(void) { answer_if(nvpool_free(root) == 0); }

/* These three take - SEED KIB, for 64 KiB from that far into the root. */
static char* part(void) { return (char*)nvpool_pointer(root) + second * KIB; }

static void fill(void) {
  nvbegin();
  fill_pattern(part(), 64 * KIB, first);
  nvend();
}

static void has(void) {
  answer = is_zero(part(), 64 * KIB) ? "zeros" : has_pattern(part(), 64 * KIB, first) ? "ok" : "differs";
}

static void lock(void) {
  pthread_mutex_t* mutex = (pthread_mutex_t*)part();
  CHECK(pthread_mutex_lock(mutex) == 0 && pthread_mutex_trylock(mutex) == EBUSY);
  CHECK(pthread_mutex_unlock(mutex) == 0);
}

/* The rest are for the last space that there is. */
static int last_space(void) {
  int* ids = NULL;
  const int count = petamem_recover(&ids);
  CHECK(count > 0);
  return ids[count - 1];
}

static void create_space(void) { answer_if(petamem_create() >= 0); }
static void enter(void) {
  const int space = last_space();
  answer_if(petamem_switch_ams(petamem_get_id(), space) == 0);
}
static void kill_space(void) { answer_if(petamem_kill(last_space()) == 0); }
static void free_in_space(void) { answer_if(petamem_free(name, NULL) == 0); }

/* NAME SEED KIB, in the thread's space. */
static void fill_in_space(void) {
  nvbegin();
  char* bytes = petamem_malloc(name, petamem_get_id(), second * KIB);
  answer_if(bytes);
  if (bytes) fill_pattern(bytes, second * KIB, first);
  nvend();
}

static void has_in_space(void) {
  void* bytes = NULL;
  answer = petamem_recover_var(name, petamem_get_id(), second * KIB, &bytes) != 0 ? "missing"
           : has_pattern(bytes, second * KIB, first)                              ? "ok"
                                                                                  : "differs";
}

int main(void) {
  static const struct test_case known[] = {
      CASE(refresh),    CASE(create_pool),   CASE(open_pool),     CASE(close_pool),   CASE(destroy_pool),
      CASE(attach),     CASE(detach),        CASE(find_root),     CASE(allocate),     CASE(free_root),
      CASE(fill),       CASE(has),           CASE(lock),          CASE(create_space), CASE(enter),
      CASE(kill_space), CASE(free_in_space), CASE(fill_in_space), CASE(has_in_space)};
  return obey(known, COUNT(known));
}

/* Written as programs for the original SMV library are: with its two headers and nothing else, its macro, and
 * calls on the main thread's view. */
#define INTERCEPT_PTHREAD_CREATE
#include <memdom_lib.h>
#include <smv_lib.h>

static void* greet(void* text) { return printf("%s from a view\n", (char*)text) > 0 ? NULL : text; }

int main(void) {
  pthread_t threads[2];
  smv_main_init(1);
  const int memdom = memdom_create();
  const int smv = smv_create();
  smv_join_domain(memdom, 0);
  memdom_priv_add(memdom, 0, MEMDOM_READ | MEMDOM_WRITE | MEMDOM_ALLOCATE);
  smv_join_domain(memdom, smv);
  memdom_priv_add(memdom, smv, MEMDOM_READ);
  char* text = memdom_alloc(memdom, 8);
  memcpy(text, "hello", sizeof "hello");
  if (smvthread_create(smv, &threads[0], greet, text) != smv || pthread_join(threads[0], NULL) != 0) return 1;
  if (pthread_create(&threads[1], NULL, greet, "again") != 0 || pthread_join(threads[1], NULL) != 0) return 1;
  memdom_free(text);
  return smv_kill(smv) != 0 || memdom_kill(memdom) != 0;
}

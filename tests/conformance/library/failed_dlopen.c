// dlopen may fail before anything has been freed, and its message outlasts the first use of everything else.
#include <dlfcn.h>
#include <semaphore.h>
#include <stdlib.h>

#include "../common/check.h"
#include "../common/threading.h"

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;

static void* nothing(void* unused) { return unused; }

static void use_functions_for_the_first_time(void) {
  sem_t semaphore;
  CHECK_OK(sem_init(&semaphore, 0, 1));
  CHECK_OK(sem_trywait(&semaphore));
  CHECK_OK(pthread_mutex_lock(&mutex));
  CHECK_OK(pthread_mutex_unlock(&mutex));
  void* volatile block = realloc(valloc(8), 100000);
  free(block);
  run_in_thread(nothing, NULL);
}

int main(void) {
  CHECK_EQ(errno, 0);
  CHECK(dlerror() == NULL);
  CHECK(dlopen("first-missing-plugin.so", RTLD_NOW) == NULL);
  CHECK(dlopen("second-missing-plugin.so", RTLD_NOW) == NULL);
  errno = EDOM;
  use_functions_for_the_first_time();
  CHECK_EQ(errno, EDOM);
  const char* message = dlerror();
  CHECK(message != NULL && strstr(message, "second-missing-plugin.so") != NULL);
  CHECK(dlerror() == NULL);
}

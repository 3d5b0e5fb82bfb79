/* Memory that the program has protected is freed, and comes back as small blocks. */
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

static void* churn(void* unused) {
  enum { SIZE = 1 << 18 };
  char* block = aligned_alloc(4096, SIZE);
  memset(block, 0xff, SIZE);
  if (mprotect(block, SIZE, PROT_READ) != 0 || mprotect(block, SIZE, PROT_READ | PROT_WRITE) != 0) exit(1);
  free(block);
  for (size_t size = 500; size < 9000; size *= 2) {
    pthread_mutex_lock(&lock);
    printf("%s\n", strcpy(malloc(size), "reused"));
    pthread_mutex_unlock(&lock);
  }
  return unused;
}

int main(void) {
  pthread_t thread;
  return pthread_create(&thread, NULL, churn, NULL) != 0 || pthread_join(thread, NULL) != 0;
}

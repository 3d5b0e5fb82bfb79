/* Runs a library's exit handlers inside a region, as dlclose does. That is no exit. */
#include "holder.h"

/* How a C++ library registers the destructor of a global. */
int __cxa_atexit(void (*handler)(void*), void* argument, void* library); /* NOLINT: the C library's */
void __cxa_finalize(void* library);                                      /* NOLINT */

static void destruct(void* unused) {
  (void)unused;
  pair->held = 1;
}

int main(void) {
  static char library;
  open_pair();
  CHECK(__cxa_atexit(destruct, NULL, &library) == 0);
  pthread_mutex_lock(&outer_lock);
  __cxa_finalize(&library);
  pthread_mutex_unlock(&outer_lock);
  CHECK(pair->held == 1 && nvsync() == 0);
  return 0;
}

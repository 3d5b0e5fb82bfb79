#!/bin/bash
cat >program.c <<'END'
#include <pthread.h>
static void* worker(void* unused) { return unused; }
int main(void) {
  pthread_t thread;
  pthread_create(&thread, 0, worker, 0);
  pthread_join(thread, 0);
}
END
cc -g program.c -o program
gdb() { command gdb -nx -batch "$@" -ex backtrace -ex "info sharedlibrary"; }
run sh-1
printed '^#0 +worker '
printed libnvthreads

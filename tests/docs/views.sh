#!/bin/bash
needs views
compile_around keys.c
[[ $(./keys 2>report) == $'signed with 42\ndenied' ]]
grep -q 'denied: .* may not read' report

cat >server.c <<'END'
#include <pthread.h>
#include <stdlib.h>
static void* serve(void* request) { return ++*(int*)request, NULL; }
int main(void) {
  pthread_t thread;
  int* request = calloc(1, sizeof *request);
  pthread_create(&thread, NULL, serve, request);
  pthread_join(thread, NULL);
  return *request != 1;
}
END
cc server.c -o stand-ins/server
run sh-1
grep -q '^server@' server.policy

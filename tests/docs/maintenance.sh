#!/bin/bash
ln -s build/examples/bank bank
NVTHREADS_STORE=STORE ./bank 0
run sh-2
printed 'restored the snapshot "monday"'
rm -r STORE
sed -i "s/crashtest/& --cuts 5/" blocks/sh-3
run sh-3
printed '^Passed 5 power cuts'

needs spaces
cat >filler.c <<'END'
#include <nvpool.h>
#include <petamem.h>
#include <string.h>
int main(void) {
  strcpy(petamem_malloc("index", petamem_main_init(), 16), "in a space");
  nvpool* pool = nvpool_create("accounts", 1 << 20);
  NVPOOL_SCOPE(attached, pool, NVPOOL_READ_WRITE);
  strcpy(nvpool_pointer(nvpool_root(pool, 16)), "in a pool");
}
END
compile filler filler.c
NVTHREADS_STORE=STORE ./filler
run sh-1
printed 'in a space'
printed 'in a pool'

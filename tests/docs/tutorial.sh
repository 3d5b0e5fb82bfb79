#!/bin/bash
cp "$(block c-2)" transfer.c
run sh-3
[[ $(grep -E '^(-[0-9]+ [0-9]+|killed)$' output) == $'-5 5\nkilled\n-10 10' ]]
printed bank

needs resume
cp "$(block c-1)" count.c

# What a job has done and committed after two seconds depends on the machine. So its tenth sleep lasts until the file
# `go` exists, and the others take no time.
cat >pace.c <<'END'
#include <unistd.h>
int __real_usleep(useconds_t time);
int __wrap_usleep(useconds_t time) {
  static int sleeps;
  if (++sleeps != 10) return 0;
  while (access("go", F_OK) != 0) __real_usleep(time);
  return 0;
}
END
cc() { command cc "$@" pace.c -Wl,--wrap=usleep; }

# Stops the job in that sleep, which commits it, and kills the run that goes on from there.
timeout() {
  local status=0
  "${@:4}" &
  await $! grep -qsx 10 steps
  kill -TERM $!
  wait $! || status=$?
  ((status == 75)) || fail "the stopped job ended with status $status"
  "${@:4}" 2>said &
  await $! grep -qs resuming said
  kill -KILL $!
  wait $!
}

run sh-1
printed '^killed$'
printed '\./count'
[[ $(<steps) == "$(seq 10)" ]]

touch go
run sh-2
printed '^nvthreads: resuming .*count'
printed '^each step once$'
[[ ! -e count.nvstore ]]

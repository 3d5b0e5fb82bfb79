#!/bin/bash
needs resume

# When a timer would kill the job, and what it has committed by then, depend on the machine. So this stops the job once
# it has read some input, which commits it, and kills the run that goes on from there.
timeout() {
  local job=(nice -n 19 "${@:4}") status=0
  "${job[@]}" &
  await $! has_read_some $!
  kill -TERM $!
  wait $! || status=$?
  ((status == 75)) || fail "the stopped job ended with status $status"
  "${job[@]}" 2>said &
  await $! grep -qs resuming said
  kill -KILL $!
  wait $!
}

has_read_some() {
  local descriptor
  descriptor=$(find "/proc/$1/fd" -lname '*/numbers' -printf %f -quit)
  [[ -n $descriptor ]] && grep -q '^pos:\s*[1-9]' "/proc/$1/fdinfo/$descriptor"
}

run sh-1
printed '^killed$'
printed '^nvthreads: resuming .*xz -T2 -c numbers'
[[ -s numbers.xz && ! -e xz.nvstore ]]

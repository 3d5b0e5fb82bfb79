#!/bin/bash
needs checked
cp tests/docs/overread.c.in program.c
block c-1 >/dev/null
run sh-1
./program unchecked
if ./program 2>report; then fail "the checked build let an over-read pass"; fi
grep -q 'ERROR: NVthreads: heap-buffer-overflow' report

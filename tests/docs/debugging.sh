#!/bin/bash
needs ordinary
printf '#include <nvthreads.h>\nint main(void) { return nvmalloc(8, "object") == 0; }\n' >program.c
compile program program.c
echo 'int main(void) { return 0; }' | env cc -x c -fsanitize=address -no-pie - -o empty
if ! { ./empty && valgrind --version && env gdb --version; } >/dev/null; then
  leave_out sh-1 "AddressSanitizer, valgrind or gdb cannot run here"
  return
fi
# Old sanitizers can collide with a position-independent program.
cc() { command cc -no-pie "$@"; }
gdb() { command gdb -nx -batch "$@"; }
run sh-1
printed 'under AddressSanitizer, threads are ordinary'
printed 'ERROR SUMMARY: 0 errors'
printed 'exited normally'

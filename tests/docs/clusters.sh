#!/bin/bash
if [[ -e build/examples/mpi/tools/missing ]]; then
  leave_out sh-1 "$(<build/examples/mpi/tools/missing)"
else
  mapfile -t settings < <(grep -v '^#' tests/examples/mpi.env)
  # shellcheck disable=SC2154  # tests/docs/run sets it.
  export "${settings[@]}" PATH="$top/build/examples/mpi/tools:$PATH"
  run sh-1
  printed '^rank 2 has 20 iterations, and goes on from 20$'
  printed '^after 30 iterations'
fi

needs resume
# A stand-in for Slurm, whose first run of the script comes to its time limit.
printf '#!/bin/sh\necho "$*" >requeued\n' >stand-ins/scontrol
chmod +x stand-ins/scontrol
catches_usr1() { (((0x$(awk '/^SigCgt/ { print $2 }' "/proc/$1/status") >> ($(kill -l USR1) - 1)) & 1)); }
sbatch() {
  export SLURM_JOB_ID=4711
  RUN=first bash "$1" &
  await $! test -s result.txt
  await $! catches_usr1 $!
  kill -USR1 $!
  wait $!
  [[ $(<requeued) == 'requeue 4711' && -d job-4711.nvstore ]]
  RUN=second bash "$1"
}
cp "$(block bash-1)" job.sh
cp tests/docs/solver.c.in solver.c
cc solver.c -o solver
run sh-2
[[ $(<result.txt) == $'started in the first run\nfinished what the first run started' && ! -e job-4711.nvstore ]]

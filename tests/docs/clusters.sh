#!/bin/bash
export HYDRA_IFACE=lo UCX_TLS=self,sm
run sh-1
printed '^rank 2 has 20 iterations, and goes on from 20$'
printed '^after 30 iterations'

# A stand-in for Slurm, whose first run of the script comes to its time limit.
printf '#!/bin/sh\necho "$*" >requeued\n' >stand-ins/scontrol
chmod +x stand-ins/scontrol
catches_usr1() { (((0x$(awk '/^SigCgt/ { print $2 }' "/proc/$1/status") >> ($(kill -l USR1) - 1)) & 1)); }
sbatch() {
  export SLURM_JOB_ID=4711
  RUN=first bash "$1" &
  until [[ -s result.txt ]] && catches_usr1 $!; do kill -0 $! && sleep 0.01 || return; done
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

#!/bin/bash
ln -s build/examples/bank bank
sed -i 's|/disk|disk|g' blocks/sh-1
run sh-1
[[ $(NVTHREADS_STORE=disk2/bank ./bank 0) == 'reopened: 200000 transfers, total 64000 (right)' ]]

unset GTEST_TOTAL_SHARDS GTEST_SHARD_INDEX
run_in_soak sh-2

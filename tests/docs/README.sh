#!/bin/bash
# `make test` would run this test again, so it runs a few others.
unset GTEST_TOTAL_SHARDS GTEST_SHARD_INDEX
GTEST_FILTER='Settings.*' NVTEST_JOBS=1 run sh-1
printed "identical to native pigz's output"
printed '^recovered: .*\(right\)'
printed '^[1-9][0-9]* passed, 0 failed$'

run sh-2
[[ -x $PREFIX/bin/nvthreads ]]
gzip -dc README.md.gz | cmp - README.md
grep -q '"threads"' stats.json

sed -i '/^#include/d' blocks/c-1
compile_around transfer.c
[[ $(./transfer) == '-5 5' && $(./transfer) == '-10 10' ]]

# On a busy machine, a second may pass before the bank has opened. So the kill waits for its first sync.
timeout() {
  "${@:5}" >said &
  await $! grep -qs '^durable' said
  kill -KILL $!
  wait $!
}
run sh-3
printed '^killed$'
printed '^recovered: [1-9].*\(right\)'

#!/bin/bash
smallest='--size small --repetitions 1'

make bench BENCH_FLAGS="$smallest --rival bench/harness/rival.example.toml --configs native --programs histogram --no-plots"
grep -q jemalloc build/bench/results/report.md

run sh-1
printed '^kmeans +[0-9]'

mkdir old
ln -s ../build old
sed -i -E "s/REPEATS=[0-9]+/REPEATS=1/; s/BENCH_FLAGS=\"[^\"]*/& --size small --programs histogram/" blocks/sh-3
run_in_soak sh-3

# PARSEC and Phoenix are not to be had here, so that command must get as far as asking for them.
sed -i -E -e "s/^make bench +(#|$)/make bench BENCH_FLAGS=\"\" \\1/; s/BENCH_FLAGS=\"[^\"]*/& $smallest/" \
  -e '/--parsec/ s/.*/{ & 2>\&1 || true; } | grep -E "bench.*(parsec-3.0|phoenix)" | grep -v "^bench\/run --"/' blocks/sh-2
REPEATS=1 run_in_soak sh-2

#!/bin/bash
# xz takes a quarter of a minute for all of the numbers.
[[ ${NVTEST_SOAK:-} == 1 ]] || sed -i 's/^seq 1 [0-9]*/seq 1 300000/' blocks/sh-1
run sh-1
[[ -s numbers.xz && ! -e xz.nvstore ]]

#!/bin/bash
run sh-1
[[ -s numbers.xz && ! -e xz.nvstore ]]

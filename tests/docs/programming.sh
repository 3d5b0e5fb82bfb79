#!/bin/bash
compile_around transfer.c
[[ $(./transfer) == '-5 5' && $(./transfer) == '-10 10' ]]
compile_around index.cpp
[[ $(./index) == 1 && $(./index) == 2 ]]
needs readers
run sh-1
[[ $(grep -c '^1 transfers, 2 accounts' output) == 2 ]]

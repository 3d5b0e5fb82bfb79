#!/bin/bash
needs spaces
compile_around pool.c
[[ $(./pool) == 1 && $(./pool) == 2 ]]

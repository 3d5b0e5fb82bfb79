#!/bin/bash
cat >options.c <<'END'
#include <nvthreads.h>
#include "c-1"
int main(void) { return nvmalloc(1, "byte") == NULL; }
END
compile options options.c
NVTHREADS_STATS=stats.json ./options
grep -q '"pages": "shared"' stats.json

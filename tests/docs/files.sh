#!/bin/bash
needs files
cat >server.c <<'END'
#include <stdio.h>
#include <tchdb.h>
int main(int argc, char** argv) {
  TCHDB* table = tchdbnew();
  if (!tchdbsetmutex(table) || !tchdbopen(table, argv[1], HDBOWRITER | HDBOCREAT)) return 1;
  printf("run %d\n", tchdbaddint(table, "runs", 4, 1));
  return !tchdbclose(table);
}
END
cc server.c -o server -ltokyocabinet
run sh-1
run sh-1
printed '^run 2$'
[[ -d casket.nvstore ]]

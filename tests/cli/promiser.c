/* A user's program for nvthreads crashtest, with a choice of mistakes, and its checker.
 *
 *   promiser right|split|boastful    prints each step that it claims to be durable
 *   promiser check                   reads those claims
 */
#include <nvthreads.h>

#include "../support/check.h"

int main(int argc, char** argv) {
  static pthread_mutex_t lock;
  CHECK(argc == 2 && nvopen("a store of its own") == 0);
  long* pair = nvmalloc(2 * sizeof *pair, "pair");
  if (strcmp(argv[1], "check") == 0) {
    long claimed = 0;
    while (scanf("%ld", &claimed) == 1) continue;
    printf("%ld and %ld, with %ld claimed\n", pair[0], pair[1], claimed);
    return pair[0] != pair[1] || pair[0] < claimed;
  }
  for (int step = 0; step < 200; step++) {
    pthread_mutex_lock(&lock);
    pair[0]++;
    if (strcmp(argv[1], "split") == 0) pthread_mutex_unlock(&lock), pthread_mutex_lock(&lock);
    pair[1]++;
    pthread_mutex_unlock(&lock);
    if (strcmp(argv[1], "boastful") != 0) CHECK(nvsync() == 0);
    printf("%ld\n", pair[0]);
    fflush(stdout);
  }
  return 0;
}

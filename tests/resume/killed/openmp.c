// Heat spreads over a plate, in an OpenMP team that spins and sleeps at its barriers.
#include <stdio.h>

enum { kSide = 256, kSteps = 600 };

int main(void) {
  static long plates[2][kSide][kSide];
  for (int step = 0; step < kSteps; step++) {
    long(*from)[kSide] = plates[step % 2], (*to)[kSide] = plates[1 - step % 2], total = 0;
    from[kSide / 2][step % kSide] += 1L << 30;
#pragma omp parallel for num_threads(3) schedule(dynamic, 8) reduction(+ : total)
    for (int y = 1; y < kSide - 1; y++) {
      for (int x = 1; x < kSide - 1; x++)
        total += to[y][x] = (from[y - 1][x] + from[y + 1][x] + from[y][x - 1] + from[y][x + 1]) / 4;
    }
    printf("%d %ld\n", step, total);
  }
}

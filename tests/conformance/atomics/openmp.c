// OpenMP loops, reductions, critical sections and atomics give the serial answer on malloc'ed data.

#include "../common/check.h"
#include "../common/heap.h"

enum { kCount = 100000, kThreads = 4, kBuckets = 10 };

int main(void) {
  long* values = allocate(kCount * sizeof *values);
  long* histogram = allocate(kBuckets * sizeof *histogram);
  long* arrivals = allocate(sizeof *arrivals);
  long sum = 0;
#pragma omp parallel num_threads(kThreads)
  {
#pragma omp for schedule(dynamic, 100)
    for (long i = 0; i < kCount; i++) values[i] = i;
#pragma omp for reduction(+ : sum)
    for (long i = 0; i < kCount; i++) {
      sum += values[kCount - 1 - i];
#pragma omp atomic
      histogram[values[i] % kBuckets]++;
    }
#pragma omp critical
    ++*arrivals;
  }
  CHECK_EQ(sum, (long)kCount * (kCount - 1) / 2);
  CHECK_EQ(*arrivals, kThreads);
  for (int i = 0; i < kBuckets; i++) CHECK_EQ(histogram[i], kCount / kBuckets);
}

/* Clusters points by Lloyd's algorithm. Our own program, modelled on the pattern of Phoenix's kmeans; it is
 * not the original.
 *
 * The pattern: each point and each mean is an allocation of its own. Every iteration starts and joins two
 * sets of threads, hundreds in all. The first rewrites scattered labels, the second the means. There are no
 * locks.
 */
#include <limits.h>
#include <stdatomic.h>

#include "../common/bench.h"
#include "../common/random.h"

/* Means are rounded to integers, which could make the labels cycle for ever. */
enum { MAX_ITERATIONS = 1000, GRID = 1000 };

static const struct shape {
  int points, means, dimensions;
} sizes[SIZES] = {{2000, 16, 3}, {45000, 50, 3}, {100000, 100, 3}};

static struct shape shape;
static int **points, **means, *labels;
static atomic_bool relabelled;

static int** random_vectors(struct random* random, int count) {
  int** vectors = allocate(count, sizeof *vectors);
  for (int i = 0; i < count; i++) {
    vectors[i] = allocate(shape.dimensions, sizeof(int));
    for (int d = 0; d < shape.dimensions; d++) vectors[i][d] = random_below(random, GRID);
  }
  return vectors;
}

static void free_vectors(int** vectors, int count) {
  for (int i = 0; i < count; i++) free(vectors[i]);
  free(vectors);
}

static int nearest_mean(const int* point) {
  int nearest = 0, least = INT_MAX;
  for (int m = 0; m < shape.means; m++) {
    int distance = 0;
    for (int d = 0; d < shape.dimensions; d++)
      distance += (point[d] - means[m][d]) * (point[d] - means[m][d]);
    if (distance < least) {
      least = distance;
      nearest = m;
    }
  }
  return nearest;
}

static void* label_points(void* argument) {
  const struct range* range = argument;
  for (size_t p = range->begin; p < range->end; p++) {
    int nearest = nearest_mean(points[p]);
    if (labels[p] == nearest) continue;
    labels[p] = nearest;
    atomic_store_explicit(&relabelled, true, memory_order_relaxed); /* The join orders it. */
  }
  return NULL;
}

static void* move_means(void* argument) {
  const struct range* range = argument;
  const int count = shape.points, dimensions = shape.dimensions;
  int* sum = allocate(dimensions, sizeof *sum);
  for (int m = range->begin; m < (int)range->end; m++) {
    int members = 0;
    memset(sum, 0, dimensions * sizeof *sum);
    for (int p = 0; p < count; p++) {
      if (labels[p] != m) continue;
      members++;
      for (int d = 0; d < dimensions; d++) sum[d] += points[p][d];
    }
    if (members == 0) continue;
    for (int d = 0; d < dimensions; d++) means[m][d] = sum[d] / members;
  }
  free(sum);
  return NULL;
}

static void divide_among_threads(int threads, void* (*work)(void*), int count) {
  struct range ranges[MAX_THREADS];
  for (int i = 0; i < threads; i++) ranges[i] = share_of(count, i, threads);
  run_threads(threads, work, ranges, sizeof *ranges);
}

static void run(enum size size, const char* dir, int threads) {
  (void)dir;
  shape = sizes[size];
  struct random random = seeded(3);
  points = random_vectors(&random, shape.points);
  means = random_vectors(&random, shape.means);
  labels = allocate(shape.points, sizeof *labels);
  memset(labels, -1, shape.points * sizeof *labels);

  int iterations = 0;
  do {
    if (++iterations > MAX_ITERATIONS) fail("no convergence in %d iterations", MAX_ITERATIONS);
    divide_among_threads(threads, label_points, shape.points);
    divide_among_threads(threads, move_means, shape.means);
  } while (atomic_exchange(&relabelled, false));

  uint64_t digest = digest_bytes(0, labels, shape.points * sizeof *labels);
  for (int m = 0; m < shape.means; m++)
    digest = digest_bytes(digest, means[m], shape.dimensions * sizeof(int));
  printf("%d points in %d clusters after %d iterations\n", shape.points, shape.means, iterations);
  print_digest(digest);
  free_vectors(points, shape.points);
  free_vectors(means, shape.means);
  free(labels);
}

int main(int argc, char** argv) { return bench_main(argc, argv, NULL, run); }

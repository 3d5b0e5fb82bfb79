/* Fits a line to points by least squares. Our own program, modelled on the pattern of Phoenix's
 * linear_regression; it is not the original.
 *
 * The pattern: a mapped file that is only read, one thread for each part, and no locks. The threads' sums lie
 * side by side on the heap and are stored at every point, so they can share a cache line. A file of tolerable
 * size takes too little time, so the whole job is repeated, with its mapping and its threads.
 */
#include "../common/files.h"
#include "../common/random.h"

enum { BLOCK_POINTS = 500000 };

static const struct { int blocks, rounds; } sizes[SIZES] = {{4, 1}, {400, 3}, {800, 9}};

struct point {
  signed char x, y;
};

struct sums {
  int64_t x, y, xx, yy, xy;
};

struct worker {
  const struct point* points;
  struct range range;
  struct sums sums;
};

static void prepare(enum size size, const char* dir) {
  FILE* file = create_input(input_path(size, dir, "points.bin"));
  struct random random = seeded(2);
  struct point* block = allocate(BLOCK_POINTS, sizeof *block);
  for (int b = 0; b < sizes[size].blocks; b++) {
    for (int i = 0; i < BLOCK_POINTS; i++) {
      int x = (int)random_below(&random, 128) - 64, noise = (int)random_below(&random, 41) - 20;
      block[i] = (struct point){2 * x, x + 10 + noise};
    }
    fwrite(block, sizeof *block, BLOCK_POINTS, file);
  }
  free(block);
  close_file(file);
}

static void* sum_points(void* argument) {
  struct worker* worker = argument;
  /* A char may alias the sums, which stops the compiler from keeping them in registers alone. */
  for (size_t i = worker->range.begin; i < worker->range.end; i++) {
    const struct point* point = &worker->points[i];
    worker->sums.x += point->x;
    worker->sums.y += point->y;
    worker->sums.xx += point->x * point->x;
    worker->sums.yy += point->y * point->y;
    worker->sums.xy += point->x * point->y;
  }
  return NULL;
}

static size_t add_file(struct path path, int threads, struct sums* total) {
  struct mapping file = map_input(path);
  size_t count = file.length / sizeof(struct point);
  struct worker* workers = allocate(threads, sizeof *workers);
  for (int i = 0; i < threads; i++) {
    workers[i] = (struct worker){(const struct point*)file.bytes, share_of(count, i, threads), {0}};
  }
  run_threads(threads, sum_points, workers, sizeof *workers);
  for (int i = 0; i < threads; i++) {
    total->x += workers[i].sums.x;
    total->y += workers[i].sums.y;
    total->xx += workers[i].sums.xx;
    total->yy += workers[i].sums.yy;
    total->xy += workers[i].sums.xy;
  }
  free(workers);
  unmap_input(file);
  return count;
}

static void run(enum size size, const char* dir, int threads) {
  struct sums sums = {0};
  double n = 0;
  for (int i = 0; i < sizes[size].rounds; i++)
    n += add_file(input_path(size, dir, "points.bin"), threads, &sums);

  double mean_x = sums.x / n, mean_y = sums.y / n;
  double covariance = sums.xy / n - mean_x * mean_y;
  double slope = covariance / (sums.xx / n - mean_x * mean_x);
  printf("%.0f points, y = %.4f x + %.4f, r^2 = %.4f\n", n, slope, mean_y - slope * mean_x,
         slope * covariance / (sums.yy / n - mean_y * mean_y));
  print_digest(digest_bytes(0, &sums, sizeof sums));
}

int main(int argc, char** argv) { return bench_main(argc, argv, prepare, run); }

/* Computes the means and the covariance matrix that principal component analysis starts from. Our own
 * program, modelled on the pattern of Phoenix's pca; it is not the original.
 *
 * The pattern: each row is an allocation of its own. Threads take rows from a counter under a mutex. The
 * result is symmetric, so between two locks a thread writes along a row and down a column: one word in each
 * of many pages, beside the words that other threads are writing.
 */
#include "../common/bench.h"
#include "../common/random.h"

enum { GRID = 100 };

static const int sides[SIZES] = {300, 1500, 2750};

static int side;
static int **samples, **covariance, *means;
static pthread_mutex_t row_lock = PTHREAD_MUTEX_INITIALIZER;
static int next_row;

static int** new_matrix(void) {
  int** rows = allocate(side, sizeof *rows);
  for (int i = 0; i < side; i++) rows[i] = allocate(side, sizeof(int));
  return rows;
}

static void free_matrix(int** rows) {
  for (int i = 0; i < side; i++) free(rows[i]);
  free(rows);
}

static void* compute_means(void* argument) {
  const struct range* rows = argument;
  for (size_t row = rows->begin; row < rows->end; row++) {
    int sum = 0;
    for (int k = 0; k < side; k++) sum += samples[row][k];
    means[row] = sum / side;
  }
  return NULL;
}

static int take_row(void) {
  pthread_mutex_lock(&row_lock);
  int row = next_row++;
  pthread_mutex_unlock(&row_lock);
  return row;
}

static void* compute_covariance(void* unused) {
  (void)unused;
  for (int row = take_row(); row < side; row = take_row()) {
    for (int other = row; other < side; other++) {
      int sum = 0;
      for (int k = 0; k < side; k++)
        sum += (samples[row][k] - means[row]) * (samples[other][k] - means[other]);
      covariance[row][other] = covariance[other][row] = sum / (side - 1.0);
    }
  }
  return NULL;
}

static void run(enum size size, const char* dir, int threads) {
  (void)dir;
  side = sides[size];
  next_row = 0;
  samples = new_matrix();
  struct random random = seeded(5);
  for (int row = 0; row < side; row++) {
    for (int k = 0; k < side; k++) samples[row][k] = random_below(&random, GRID);
  }
  means = allocate(side, sizeof *means);
  covariance = new_matrix();

  struct range rows[MAX_THREADS];
  for (int i = 0; i < threads; i++) rows[i] = share_of(side, i, threads);
  run_threads(threads, compute_means, rows, sizeof *rows);
  run_threads(threads, compute_covariance, rows, sizeof *rows);

  long trace = 0;
  uint64_t digest = digest_bytes(0, means, side * sizeof *means);
  for (int row = 0; row < side; row++) {
    trace += covariance[row][row];
    digest = digest_bytes(digest, covariance[row], side * sizeof(int));
  }
  printf("covariance of %d x %d, total variance %ld\n", side, side, trace);
  print_digest(digest);
  free_matrix(samples);
  free_matrix(covariance);
  free(means);
}

int main(int argc, char** argv) { return bench_main(argc, argv, NULL, run); }

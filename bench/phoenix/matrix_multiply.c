/* Multiplies two square matrices. Our own program, modelled on the pattern of Phoenix's matrix_multiply; it
 * is not the original.
 *
 * The pattern: two mapped files, the second read down its columns. Each thread fills a band of rows of the
 * product, which is on the heap, once and in order. There are no locks.
 */
#include "../common/files.h"
#include "../common/random.h"

static const size_t sides[SIZES] = {150, 1000, 1500};

struct worker {
  const int *left, *right;
  int* product;
  size_t side;
  struct range rows;
};

static void write_matrix(struct path path, size_t side, struct random* random) {
  FILE* file = create_input(path);
  for (size_t i = 0; i < side * side; i++) {
    int value = random_below(random, 11);
    fwrite(&value, sizeof value, 1, file);
  }
  close_file(file);
}

static void prepare(enum size size, const char* dir) {
  struct random random = seeded(4);
  write_matrix(input_path(size, dir, "left.bin"), sides[size], &random);
  write_matrix(input_path(size, dir, "right.bin"), sides[size], &random);
}

static struct mapping map_matrix(struct path path, size_t side) {
  struct mapping matrix = map_input(path);
  if (matrix.length != side * side * sizeof(int)) fail("%s has the wrong length", path.text);
  return matrix;
}

static void* multiply_rows(void* argument) {
  const struct worker* worker = argument;
  size_t side = worker->side;
  for (size_t row = worker->rows.begin; row < worker->rows.end; row++) {
    for (size_t column = 0; column < side; column++) {
      int sum = 0;
      for (size_t k = 0; k < side; k++)
        sum += worker->left[row * side + k] * worker->right[k * side + column];
      worker->product[row * side + column] = sum;
    }
  }
  return NULL;
}

static void run(enum size size, const char* dir, int threads) {
  size_t side = sides[size];
  struct mapping left = map_matrix(input_path(size, dir, "left.bin"), side);
  struct mapping right = map_matrix(input_path(size, dir, "right.bin"), side);
  int* product = allocate(side * side, sizeof *product);
  struct worker* workers = allocate(threads, sizeof *workers);
  for (int i = 0; i < threads; i++) {
    workers[i] =
        (struct worker){(int*)left.bytes, (int*)right.bytes, product, side, share_of(side, i, threads)};
  }
  run_threads(threads, multiply_rows, workers, sizeof *workers);

  printf("product of %zu x %zu\n", side, side);
  print_digest(digest_bytes(0, product, side * side * sizeof *product));
  free(workers);
  free(product);
  unmap_input(left);
  unmap_input(right);
}

int main(int argc, char** argv) { return bench_main(argc, argv, prepare, run); }

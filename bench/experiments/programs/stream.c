/* Visits spaces in turn, and runs STREAM's four kernels on each one's arrays. An operation is one visit. */
#include "../spaces/spaces.h"

/* Each pass multiplies the arrays by 1.25, so that all of them change and none overflows. */
static const double SCALAR = 0.5;

static long spaces = 4, mebibytes = 16, passes = 2, mapping = APART;
static size_t length;

static void run_kernels(double* restrict a, double* restrict b, double* restrict c) {
  for (size_t i = 0; i < length; i++) c[i] = a[i];
  for (size_t i = 0; i < length; i++) b[i] = SCALAR * c[i];
  for (size_t i = 0; i < length; i++) c[i] = a[i] + b[i];
  for (size_t i = 0; i < length; i++) a[i] = b[i] + SCALAR * c[i];
}

static void visit(long space, int is_first) {
  double* arrays = enter(space);
  begin_update();
  for (size_t i = 0; is_first && i < length; i++) arrays[i] = fraction(mix(space * length + i));
  run_kernels(arrays, arrays + length, arrays + 2 * length);
  end_update();
}

int main(int argc, char** argv) {
  (void)argc;
  parse_arguments(argv, (struct parameter[]){
                            {"spaces", &spaces, 2, MAX_SPACES, "spaces"},
                            {"mebibytes", &mebibytes, 1, 1L << 17, "each of a space's three arrays"},
                            {"passes", &passes, 1, 1000, "timed visits to each space"},
                            MAPPING_PARAMETER(mapping),
                            {0},
                        });
  length = (mebibytes << 20) / sizeof(double);
  open_spaces(spaces, 3 * mebibytes << 20, mapping);
  for (long space = 0; space < spaces; space++) visit(space, 1);
  make_durable();

  const double start = seconds_now();
  for (long i = 0; i < passes * spaces; i++) visit(i % spaces, 0);
  make_durable();
  const double seconds = seconds_now() - start;

  uint64_t digest = 0;
  for (long space = 0; space < spaces; space++) digest = mix(digest ^ sum_words(enter(space), 3 * length));
  report(seconds, passes * spaces, digest);
  return 0;
}

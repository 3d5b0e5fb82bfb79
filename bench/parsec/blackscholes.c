/* Prices European options by the Black-Scholes formula. Our own program, modelled on the pattern of PARSEC's
 * blackscholes; it is not the original.
 *
 * The pattern: main parses a text file into records on the heap, and copies them to an array for each field.
 * One thread for each part rewrites its prices a hundred times, with no locks. Main then prints them to a
 * file.
 */
#include <math.h>

#include "../common/files.h"
#include "../common/random.h"

enum { ROUNDS = 100 };
enum field { SPOT, STRIKE, RATE, VOLATILITY, YEARS, FIELDS };

static const size_t option_counts[SIZES] = {2000, 250000, 1500000};

struct option {
  float fields[FIELDS];
  char kind;
};

static float *columns[FIELDS], *prices;
static int* is_put;

static void prepare(enum size size, const char* dir) {
  static const double limits[FIELDS][2] = {{40, 120}, {40, 120}, {0.01, 0.1}, {0.05, 0.65}, {0.05, 2}};
  FILE* file = create_input(input_path(size, dir, "options.txt"));
  struct random random = seeded(9);
  for (size_t i = 0; i < option_counts[size]; i++) {
    for (int f = 0; f < FIELDS; f++)
      fprintf(file, "%.4f ", random_between(&random, limits[f][0], limits[f][1]));
    fputs(random_below(&random, 2) ? "P\n" : "C\n", file);
  }
  close_file(file);
}

static struct option* read_options(struct path path, size_t count) {
  FILE* file = open_input(path);
  struct option* options = allocate(count, sizeof *options);
  for (size_t i = 0; i < count; i++) {
    float* f = options[i].fields;
    int parsed = fscanf(file, "%f %f %f %f %f %c", &f[SPOT], &f[STRIKE], &f[RATE], &f[VOLATILITY], &f[YEARS],
                        &options[i].kind);
    if (parsed != FIELDS + 1) fail("%s:%zu is not an option", path.text, i + 1);
  }
  close_file(file);
  return options;
}

/* The polynomial of Abramowitz and Stegun, whose error is below a float's precision near 1. */
static float normal_distribution(float x) {
  float t = 1 / (1 + 0.2316419F * fabsf(x));
  float series =
      t * (0.31938153F + t * (-0.35656378F + t * (1.7814779F + t * (-1.821256F + t * 1.3302744F))));
  float tail = 0.39894228F * expf(-x * x / 2) * series;
  return x < 0 ? tail : 1 - tail;
}

static float price(size_t i) {
  float spot = columns[SPOT][i], growth = columns[RATE][i] * columns[YEARS][i];
  float deviation = columns[VOLATILITY][i] * sqrtf(columns[YEARS][i]);
  float d1 = (logf(spot / columns[STRIKE][i]) + growth) / deviation + deviation / 2;
  float present_strike = columns[STRIKE][i] * expf(-growth);
  float call = spot * normal_distribution(d1) - present_strike * normal_distribution(d1 - deviation);
  return is_put[i] ? call - spot + present_strike : call;
}

static void* price_options(void* argument) {
  const struct range* range = argument;
  for (int round = 0; round < ROUNDS; round++) {
    for (size_t i = range->begin; i < range->end; i++) prices[i] = price(i);
  }
  return NULL;
}

static void run(enum size size, const char* dir, int threads) {
  size_t count = option_counts[size];
  struct option* options = read_options(input_path(size, dir, "options.txt"), count);
  prices = allocate(count, sizeof *prices);
  is_put = allocate(count, sizeof *is_put);
  for (int f = 0; f < FIELDS; f++) columns[f] = allocate(count, sizeof(float));
  for (size_t i = 0; i < count; i++) {
    for (int f = 0; f < FIELDS; f++) columns[f][i] = options[i].fields[f];
    is_put[i] = options[i].kind == 'P';
  }

  struct range ranges[MAX_THREADS];
  for (int i = 0; i < threads; i++) ranges[i] = share_of(count, i, threads);
  run_threads(threads, price_options, ranges, sizeof *ranges);

  double total = 0;
  FILE* output = create_output("prices.txt");
  for (size_t i = 0; i < count; i++) {
    fprintf(output, "%.6f\n", prices[i]);
    total += prices[i];
  }
  close_file(output);
  printf("%zu options, mean price %.4f\n", count, total / count);
  print_digest(digest_bytes(0, prices, count * sizeof *prices));

  for (int f = 0; f < FIELDS; f++) free(columns[f]);
  free(is_put);
  free(prices);
  free(options);
}

int main(int argc, char** argv) { return bench_main(argc, argv, prepare, run); }

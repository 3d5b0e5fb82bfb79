/* Prices swaptions by Monte Carlo simulation of forward rates, in the Heath-Jarrow-Morton model. Our own
 * program, modelled on the pattern of PARSEC's swaptions; it is not the original.
 *
 * The pattern: one thread for each part of the portfolio, and no locks. Trials go in blocks of 16, and each
 * block allocates, fills and frees small matrices, so a few heap pages are rewritten all the time.
 */
#include <math.h>

#include "../common/bench.h"
#include "../common/random.h"

enum { STEPS = 11, FACTORS = 3, BLOCK = 16 };

static const double STEP_YEARS = 0.5;

static const struct { int swaptions, blocks; } sizes[SIZES] = {{8, 60}, {64, 2000}, {128, 6000}};

/* One value for each trial in a block. */
typedef double lanes[BLOCK];

struct swaption {
  int number;
  int expiry, payments; /* In steps. */
  double strike;
  double* forwards;            /* Today's rate for each later step. */
  double (*volatility)[STEPS]; /* For each factor, by the steps to maturity. */
  double price, error;
};

struct worker {
  struct swaption* portfolio;
  struct range range;
  int blocks;
};

static struct swaption new_swaption(int number, struct random* random) {
  struct swaption swaption = {.number = number, .forwards = allocate(STEPS, sizeof(double))};
  swaption.expiry = 2 + random_below(random, 3);
  swaption.payments = 4 + random_below(random, 3);
  swaption.strike = random_between(random, 0.04, 0.08);
  swaption.volatility = allocate(FACTORS, sizeof *swaption.volatility);
  for (int i = 0; i < STEPS; i++) {
    swaption.forwards[i] = 0.05 + 0.002 * i;
    /* The curve's level, slope and bend. */
    swaption.volatility[0][i] = 0.01;
    swaption.volatility[1][i] = 0.009 * exp(-0.1 * i);
    swaption.volatility[2][i] = 0.001 - 0.00025 * i;
  }
  return swaption;
}

/* The drift under which discounted bond prices are martingales. */
static double* arbitrage_free_drift(const struct swaption* swaption) {
  double* drift = allocate_zeroed(STEPS, sizeof *drift);
  for (int f = 0; f < FACTORS; f++) {
    double before = 0;
    for (int i = 0; i < STEPS; i++) {
      double after = before + swaption->volatility[f][i];
      drift[i] += (after * after - before * before) * STEP_YEARS / 2;
      before = after;
    }
  }
  return drift;
}

/* The Box-Muller transform. */
static void make_normal(const lanes uniform, lanes normal) {
  for (int b = 0; b < BLOCK; b += 2) {
    double radius = sqrt(-2 * log(uniform[b])), angle = 2 * M_PI * uniform[b + 1];
    normal[b] = radius * cos(angle);
    normal[b + 1] = radius * sin(angle);
  }
}

/* path[t][i] becomes the rate, as seen at step t, for step t + i. */
static void simulate(const struct swaption* swaption, const double* drift, struct random* random,
                     lanes (*path)[STEPS]) {
  lanes(*uniform)[FACTORS] = allocate(STEPS, sizeof *uniform),
  (*shock)[FACTORS] = allocate(STEPS, sizeof *shock);
  for (int t = 1; t < STEPS; t++) {
    for (int f = 0; f < FACTORS; f++) {
      for (int b = 0; b < BLOCK; b++) uniform[t][f][b] = random_unit(random);
      make_normal(uniform[t][f], shock[t][f]);
    }
  }

  for (int i = 0; i < STEPS; i++) {
    for (int b = 0; b < BLOCK; b++) path[0][i][b] = swaption->forwards[i];
  }
  for (int t = 1; t < STEPS; t++) {
    for (int i = 0; i < STEPS - t; i++) {
      for (int b = 0; b < BLOCK; b++) {
        double move = 0;
        for (int f = 0; f < FACTORS; f++) move += swaption->volatility[f][i] * shock[t][f][b];
        path[t][i][b] = path[t - 1][i + 1][b] + drift[i] * STEP_YEARS + move * sqrt(STEP_YEARS);
      }
    }
  }
  free(uniform);
  free(shock);
}

/* The right to receive the fixed rate is a call, at par, on a bond with that coupon. */
static double present_payoff(const struct swaption* swaption, lanes (*path)[STEPS], int b) {
  double bond = 0, discount = 1;
  for (int i = 0; i < swaption->payments; i++) {
    discount *= exp(-path[swaption->expiry][i][b] * STEP_YEARS);
    bond += swaption->strike * STEP_YEARS * discount;
  }
  double interest = 0;
  for (int t = 0; t < swaption->expiry; t++) interest += path[t][0][b] * STEP_YEARS;
  return fmax(bond + discount - 1, 0) * exp(-interest);
}

static void price(struct swaption* swaption, int blocks) {
  struct random random = seeded(1000 + swaption->number);
  double* drift = arbitrage_free_drift(swaption);
  lanes(*path)[STEPS] = allocate(STEPS, sizeof *path);
  double sum = 0, squares = 0, trials = blocks * BLOCK;
  for (int block = 0; block < blocks; block++) {
    simulate(swaption, drift, &random, path);
    for (int b = 0; b < BLOCK; b++) {
      double payoff = present_payoff(swaption, path, b);
      sum += payoff;
      squares += payoff * payoff;
    }
  }
  swaption->price = sum / trials;
  swaption->error = sqrt((squares - sum * sum / trials) / (trials - 1) / trials);
  free(path);
  free(drift);
}

static void* price_range(void* argument) {
  const struct worker* worker = argument;
  for (size_t i = worker->range.begin; i < worker->range.end; i++)
    price(&worker->portfolio[i], worker->blocks);
  return NULL;
}

static void run(enum size size, const char* dir, int threads) {
  (void)dir;
  int count = sizes[size].swaptions;
  struct random random = seeded(10);
  struct swaption* portfolio = allocate(count, sizeof *portfolio);
  for (int i = 0; i < count; i++) portfolio[i] = new_swaption(i, &random);

  struct worker workers[MAX_THREADS];
  for (int i = 0; i < threads; i++) {
    workers[i] = (struct worker){portfolio, share_of(count, i, threads), sizes[size].blocks};
  }
  run_threads(threads, price_range, workers, sizeof *workers);

  double total = 0;
  uint64_t digest = 0;
  for (int i = 0; i < count; i++) {
    double result[] = {portfolio[i].price, portfolio[i].error};
    total += portfolio[i].price;
    digest = digest_bytes(digest, result, sizeof result);
    free(portfolio[i].forwards);
    free(portfolio[i].volatility);
  }
  printf("%d swaptions, mean price %.6f\n", count, total / count);
  print_digest(digest);
  free(portfolio);
}

int main(int argc, char** argv) { return bench_main(argc, argv, NULL, run); }

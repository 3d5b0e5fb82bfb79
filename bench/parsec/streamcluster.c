/* Finds k medians in a stream of points: each chunk by local search, and then the chunks' centres. Our own
 * program, modelled on the pattern of PARSEC's streamcluster; it is not the original.
 *
 * The pattern: new threads for each search, each with a part of the points. They try a thousand or so
 * candidate centres together, and each try takes nine waits at a spinning barrier, and a scratch table that
 * one thread allocates and all write. The points are on the heap, and are mostly read.
 */
#include <math.h>

#include "../common/files.h"
#include "../common/random.h"
#include "spin_barrier.h"

enum { TRIES_PER_CENTRE = 3, MAX_BISECTIONS = 20, MAX_KEPT = 1000 };

static const struct shape {
  int fewest, most, dimensions, chunk, chunks;
} sizes[SIZES] = {{2, 4, 8, 256, 1}, {10, 20, 96, 8192, 1}, {10, 20, 128, 16384, 2}};

struct point {
  float* at;
  float weight;
  float cost; /* The weighted distance to its centre. */
  int centre;
};

/* One clustering. Thread 0 alone draws random numbers, and sums go in thread order, so the result is
 * repeatable. */
struct search {
  struct point* points;
  int count, threads;
  struct random random;
  struct spin_barrier barrier;
  double* partial_sums;

  pthread_mutex_t lock;
  pthread_cond_t announced;
  int newest_centre;

  int *candidates, candidate_count;
  bool *is_centre, *would_switch;
  int* slot;       /* A centre's column in the scratch table. */
  double* scratch; /* A row for each thread, and one for the totals. */
};

struct worker {
  struct search* search;
  int number, begin, end;
  int centres; /* In the whole solution, as is the cost. Every thread keeps the same copy. */
  double cost;
};

/* The columns of the scratch table that follow those of the centres. */
enum { OWN_CENTRES, CLOSED, GAIN, EXTRA_COLUMNS };

static struct shape shape;

static float cost_to(const struct point* point, const struct point* centre) {
  float distance = 0;
  for (int d = 0; d < shape.dimensions; d++)
    distance += (point->at[d] - centre->at[d]) * (point->at[d] - centre->at[d]);
  return distance * point->weight;
}

static void meet(const struct worker* worker) { spin_barrier_wait(&worker->search->barrier); }

static double sum_over_threads(const struct worker* worker, double part) {
  struct search* search = worker->search;
  search->partial_sums[worker->number] = part;
  meet(worker);
  double sum = 0;
  for (int i = 0; i < search->threads; i++) sum += search->partial_sums[i];
  meet(worker);
  return sum;
}

/* Returns the count of points when there is no further centre. */
static int agree_on_next_centre(const struct worker* worker, int last, double price) {
  struct search* search = worker->search;
  int next = last + 1;
  if (worker->number == 0) {
    while (next < search->count && random_unit(&search->random) >= search->points[next].cost / price) next++;
  }
  pthread_mutex_lock(&search->lock);
  if (worker->number == 0) {
    search->newest_centre = next;
    pthread_cond_broadcast(&search->announced);
  }
  while (search->newest_centre <= last) pthread_cond_wait(&search->announced, &search->lock);
  next = search->newest_centre;
  pthread_mutex_unlock(&search->lock);
  meet(worker);
  return next;
}

/* Meyerson's pass: a point opens a centre with a chance in proportion to its cost. */
static void find_first_solution(struct worker* worker, double price) {
  struct search* search = worker->search;
  struct point* points = search->points;
  if (worker->number == 0) search->newest_centre = 0;
  worker->centres = 0;
  for (int centre = 0; centre < search->count; centre = agree_on_next_centre(worker, centre, price)) {
    for (int i = worker->begin; i < worker->end; i++) {
      float cost = cost_to(&points[i], &points[centre]);
      if (centre > 0 && cost >= points[i].cost) continue;
      points[i].cost = cost;
      points[i].centre = centre;
    }
    worker->centres++;
    meet(worker);
  }

  double cost = 0;
  for (int i = worker->begin; i < worker->end; i++) {
    search->is_centre[i] = points[i].centre == i;
    cost += points[i].cost;
  }
  worker->cost = sum_over_threads(worker, cost) + price * worker->centres;
}

static double* scratch_row(const struct worker* worker, int row) {
  return worker->search->scratch + (size_t)row * (worker->centres + EXTRA_COLUMNS);
}

static double* scratch_extras(const struct worker* worker, int row) {
  return scratch_row(worker, row) + worker->centres;
}

static void set_up_scratch(const struct worker* worker) {
  struct search* search = worker->search;
  meet(worker);
  if (worker->number == 0) {
    search->scratch =
        allocate_zeroed((search->threads + 1) * (worker->centres + EXTRA_COLUMNS), sizeof(double));
  }
  meet(worker);

  int own = 0;
  for (int i = worker->begin; i < worker->end; i++) {
    if (search->is_centre[i]) search->slot[i] = own++;
  }
  scratch_extras(worker, worker->number)[OWN_CENTRES] = own;
  meet(worker);

  int earlier = 0;
  for (int row = 0; row < worker->number; row++) earlier += (int)scratch_extras(worker, row)[OWN_CENTRES];
  for (int i = worker->begin; i < worker->end; i++) {
    if (search->is_centre[i]) search->slot[i] += earlier;
  }
  meet(worker);
  memset(search->would_switch + worker->begin, 0, worker->end - worker->begin);
  meet(worker);
}

/* Points that are nearer the candidate gain by switching. The others' losses count against closing their
 * centre. */
static void weigh_points(const struct worker* worker, int candidate) {
  struct search* search = worker->search;
  double gain = 0, *losses = scratch_row(worker, worker->number);
  for (int i = worker->begin; i < worker->end; i++) {
    const struct point* point = &search->points[i];
    float loss = cost_to(point, &search->points[candidate]) - point->cost;
    if (loss < 0) {
      search->would_switch[i] = true;
      gain -= loss;
    } else {
      losses[search->slot[point->centre]] += loss;
    }
  }
  scratch_extras(worker, worker->number)[GAIN] = gain;
}

static void weigh_centres(const struct worker* worker, double price) {
  struct search* search = worker->search;
  double* extras = scratch_extras(worker, worker->number);
  for (int i = worker->begin; i < worker->end; i++) {
    if (!search->is_centre[i]) continue;
    double saving = price;
    for (int row = 0; row < search->threads; row++) saving -= scratch_row(worker, row)[search->slot[i]];
    scratch_row(worker, search->threads)[search->slot[i]] = saving;
    if (saving <= 0) continue;
    extras[CLOSED]++;
    extras[GAIN] += saving;
  }
}

static void open_centre(const struct worker* worker, int candidate) {
  struct search* search = worker->search;
  const double* savings = scratch_row(worker, search->threads);
  for (int i = worker->begin; i < worker->end; i++) {
    struct point* point = &search->points[i];
    if (i == candidate || search->would_switch[i] || savings[search->slot[point->centre]] > 0) {
      point->cost = cost_to(point, &search->points[candidate]);
      point->centre = candidate;
    }
    if (search->is_centre[i] && savings[search->slot[i]] > 0) search->is_centre[i] = false;
    if (i == candidate) search->is_centre[i] = true;
  }
}

/* Opens a centre, and closes those that it makes redundant, if that lowers the cost. */
static void try_candidate(struct worker* worker, int turn, double price) {
  struct search* search = worker->search;
  set_up_scratch(worker);
  int candidate = search->candidates[turn % search->candidate_count];
  bool already_open = search->is_centre[candidate];
  weigh_points(worker, candidate);
  meet(worker);
  weigh_centres(worker, price);
  meet(worker);

  double* totals = scratch_extras(worker, search->threads);
  for (int row = 0; worker->number == 0 && row < search->threads; row++) {
    totals[GAIN] += scratch_extras(worker, row)[GAIN];
    totals[CLOSED] += scratch_extras(worker, row)[CLOSED];
  }
  meet(worker);

  /* An open candidate always counts as closed, since its points lose nothing, which cancels its price. */
  if (totals[GAIN] > price && (!already_open || totals[CLOSED] > 1)) {
    open_centre(worker, candidate);
    worker->cost -= totals[GAIN] - price;
    worker->centres += 1 - (int)totals[CLOSED];
  }
  meet(worker);
  if (worker->number == 0) free(search->scratch);
}

static int tries_for(int centres) { return TRIES_PER_CENTRE * centres * log(centres); }

static void shuffle_candidates(struct search* search) {
  for (int i = 1; i < search->candidate_count; i++) {
    int other = random_below(&search->random, i + 1), moved = search->candidates[i];
    search->candidates[i] = search->candidates[other];
    search->candidates[other] = moved;
  }
}

static void improve(struct worker* worker, double price, double least_share) {
  double before;
  do {
    before = worker->cost;
    if (worker->number == 0) shuffle_candidates(worker->search);
    for (int turn = 0; turn < tries_for(shape.most); turn++) try_candidate(worker, turn, price);
  } while (before - worker->cost > least_share * worker->cost);
}

/* Bisects on the price of a centre until the best solution has an acceptable number of them. */
static void* search_for_medians(void* argument) {
  struct worker* worker = argument;
  const struct point* points = worker->search->points;
  double one_centre = 0;
  for (int i = worker->begin; i < worker->end; i++) one_centre += cost_to(&points[i], &points[0]);
  double low = 0, high = sum_over_threads(worker, one_centre), price = high / 2;

  for (find_first_solution(worker, price); worker->centres < shape.fewest;
       find_first_solution(worker, price)) {
    high = price;
    price /= 2;
  }
  for (int i = 0; i < MAX_BISECTIONS; i++) {
    improve(worker, price, 0.1);
    if (worker->centres >= 0.9 * shape.fewest && worker->centres <= 1.1 * shape.most)
      improve(worker, price, 0.001);
    if (worker->centres >= shape.fewest && worker->centres <= shape.most) break;
    *(worker->centres > shape.most ? &low : &high) = price;
    worker->cost += ((low + high) / 2 - price) * worker->centres;
    price = (low + high) / 2;
  }
  return NULL;
}

/* A chunk's points all weigh the same, so a plain sample serves. The chunks' centres are few enough to try
 * all. */
static void choose_candidates(struct search* search) {
  int wanted = tries_for(shape.fewest);
  search->candidate_count = search->count < shape.chunk ? search->count : wanted;
  search->candidates = allocate(search->candidate_count, sizeof(int));
  for (int i = 0; i < search->candidate_count; i++) {
    search->candidates[i] =
        search->count < shape.chunk ? i : (int)random_below(&search->random, search->count);
  }
}

static void cluster(struct point* points, int count, int threads) {
  struct search search = {.points = points, .count = count, .threads = threads, .random = seeded(14)};
  search.partial_sums = allocate(threads, sizeof(double));
  search.is_centre = allocate(count, sizeof(bool));
  search.would_switch = allocate(count, sizeof(bool));
  search.slot = allocate(count, sizeof(int));
  choose_candidates(&search);
  spin_barrier_init(&search.barrier, threads);
  pthread_mutex_init(&search.lock, NULL);
  pthread_cond_init(&search.announced, NULL);

  struct worker workers[MAX_THREADS];
  for (int i = 0; i < threads; i++) {
    struct range range = share_of(count, i, threads);
    workers[i] = (struct worker){.search = &search, .number = i, .begin = range.begin, .end = range.end};
  }
  run_threads(threads, search_for_medians, workers, sizeof *workers);

  pthread_cond_destroy(&search.announced);
  pthread_mutex_destroy(&search.lock);
  spin_barrier_destroy(&search.barrier);
  free(search.candidates);
  free(search.slot);
  free(search.would_switch);
  free(search.is_centre);
  free(search.partial_sums);
}

/* Moves each centre to the mean of its points, and gives it their weight. */
static void absorb_points(struct point* points, int count) {
  for (int i = 0; i < count; i++) {
    struct point *point = &points[i], *centre = &points[point->centre];
    if (centre == point) continue;
    centre->weight += point->weight;
    float share = point->weight / centre->weight;
    for (int d = 0; d < shape.dimensions; d++) centre->at[d] += (point->at[d] - centre->at[d]) * share;
  }
}

static struct point* new_points(int count) {
  struct point* points = allocate_zeroed(count, sizeof *points);
  float* coordinates = allocate((size_t)count * shape.dimensions, sizeof *coordinates);
  for (int i = 0; i < count; i++) points[i].at = coordinates + (size_t)i * shape.dimensions;
  return points;
}

static void free_points(struct point* points) {
  free(points[0].at);
  free(points);
}

static int reduce_stream(struct point* kept, int threads) {
  struct random random = seeded(13);
  struct point* points = new_points(shape.chunk);
  int count = 0;
  for (int chunk = 0; chunk < shape.chunks; chunk++) {
    for (int i = 0; i < shape.chunk; i++) {
      points[i].weight = 1;
      for (int d = 0; d < shape.dimensions; d++) points[i].at[d] = random_unit(&random);
    }
    cluster(points, shape.chunk, threads);
    absorb_points(points, shape.chunk);
    for (int i = 0; i < shape.chunk; i++) {
      if (points[i].centre != i) continue;
      if (count == MAX_KEPT) fail("more than %d centres", MAX_KEPT);
      memcpy(kept[count].at, points[i].at, shape.dimensions * sizeof(float));
      kept[count].weight = points[i].weight;
      kept[count].centre = count;
      count++;
    }
  }
  free_points(points);
  return count;
}

static void run(enum size size, const char* dir, int threads) {
  (void)dir;
  shape = sizes[size];
  struct point* kept = new_points(MAX_KEPT);
  int count = reduce_stream(kept, threads);
  if (count > shape.most) cluster(kept, count, threads);
  absorb_points(kept, count);

  int centres = 0;
  double weight = 0;
  uint64_t digest = 0;
  FILE* output = create_output("centres.txt");
  for (int i = 0; i < count; i++) {
    if (kept[i].centre != i) continue;
    centres++;
    weight += kept[i].weight;
    digest = digest_bytes(digest + (uint64_t)kept[i].weight, kept[i].at, shape.dimensions * sizeof(float));
    fprintf(output, "%.0f:", kept[i].weight);
    for (int d = 0; d < shape.dimensions; d++) fprintf(output, " %f", kept[i].at[d]);
    fputc('\n', output);
  }
  close_file(output);
  printf("%.0f points around %d centres\n", weight, centres);
  print_digest(digest);
  free_points(kept);
}

int main(int argc, char** argv) { return bench_main(argc, argv, NULL, run); }

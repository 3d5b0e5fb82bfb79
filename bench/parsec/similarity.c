#include "similarity.h"

#include <math.h>

#include "../common/random.h"

enum { TABLES = 4, PROJECTIONS = 8, BUCKETS = 1 << 15 };

static const float CELL_WIDTH = 0.5F;

/* Rounding leaves crumbs of weight, which are not worth a search for a path. */
static const float CRUMB = 1e-6F;

struct member {
  int image, serial;
  const struct region* region;
};

struct bucket {
  int count, capacity;
  struct member* members;
};

struct index {
  int region_count;
  struct table {
    float directions[PROJECTIONS][FEATURES], offsets[PROJECTIONS];
    struct bucket buckets[BUCKETS];
  } tables[TABLES];
};

struct ranking* new_ranking(int capacity) {
  struct ranking* ranking = allocate_zeroed(1, sizeof *ranking + capacity * sizeof(struct hit));
  ranking->capacity = capacity;
  return ranking;
}

void offer_hit(struct ranking* ranking, struct hit hit) {
  if (ranking->count == ranking->capacity) {
    if (hit.distance >= ranking->hits[ranking->count - 1].distance) return;
    ranking->count--;
  }
  int at = ranking->count++;
  for (; at > 0 && ranking->hits[at - 1].distance > hit.distance; at--)
    ranking->hits[at] = ranking->hits[at - 1];
  ranking->hits[at] = hit;
}

static float region_distance(const struct region* a, const struct region* b) {
  float sum = 0;
  for (int f = 0; f < FEATURES; f++)
    sum += (a->features[f] - b->features[f]) * (a->features[f] - b->features[f]);
  return sqrtf(sum);
}

/* A cell's key is linear in its coordinates, so a neighbour's key is one step away. Each step leads over the
 * cell's nearer wall. */
static uint32_t cell_key(const struct table* table, const struct region* region,
                         uint32_t steps[PROJECTIONS]) {
  uint32_t key = 0;
  for (int p = 0; p < PROJECTIONS; p++) {
    float position = table->offsets[p];
    for (int f = 0; f < FEATURES; f++) position += table->directions[p][f] * region->features[f];
    uint32_t stride = scramble(p + 1) | 1;
    float cell = floorf(position);
    key += (int)cell * stride;
    steps[p] = position - cell < 0.5F ? -stride : stride;
  }
  return key;
}

static void fill_table(struct table* table, const struct signature* images, int count) {
  for (int image = 0, serial = 0; image < count; image++) {
    for (int r = 0; r < images[image].count; r++) {
      const struct region* region = &images[image].regions[r];
      uint32_t steps[PROJECTIONS];
      struct bucket* bucket = &table->buckets[cell_key(table, region, steps) % BUCKETS];
      if (bucket->count == bucket->capacity) {
        bucket->capacity = 2 * bucket->capacity + 4;
        bucket->members = reallocate(bucket->members, bucket->capacity, sizeof *bucket->members);
      }
      bucket->members[bucket->count++] = (struct member){image, serial++, region};
    }
  }
}

struct index* build_index(const struct signature* images, int count) {
  struct index* index = allocate_zeroed(1, sizeof *index);
  for (int image = 0; image < count; image++) index->region_count += images[image].count;
  struct random random = seeded(17);
  for (struct table* table = index->tables; table < index->tables + TABLES; table++) {
    for (int p = 0; p < PROJECTIONS; p++) {
      table->offsets[p] = random_unit(&random);
      for (int f = 0; f < FEATURES; f++)
        table->directions[p][f] = random_between(&random, -1, 1) / CELL_WIDTH;
    }
    fill_table(table, images, count);
  }
  return index;
}

void free_index(struct index* index) {
  for (int t = 0; t < TABLES; t++) {
    for (int b = 0; b < BUCKETS; b++) free(index->tables[t].buckets[b].members);
  }
  free(index);
}

static void scan_bucket(const struct bucket* bucket, const struct region* region, uint8_t* seen,
                        struct ranking* ranking) {
  for (int i = 0; i < bucket->count; i++) {
    const struct member* member = &bucket->members[i];
    uint8_t bit = 1 << member->serial % 8;
    if (seen[member->serial / 8] & bit) continue;
    seen[member->serial / 8] |= bit;
    offer_hit(ranking, (struct hit){member->image, region_distance(region, member->region)});
  }
}

struct ranking* query_index(const struct index* index, const struct region* region, int wanted) {
  struct ranking* ranking = new_ranking(wanted);
  uint8_t* seen = allocate_zeroed(index->region_count / 8 + 1, 1);
  for (const struct table* table = index->tables; table < index->tables + TABLES; table++) {
    uint32_t steps[PROJECTIONS], key = cell_key(table, region, steps);
    scan_bucket(&table->buckets[key % BUCKETS], region, seen, ranking);
    for (int p = 0; p < PROJECTIONS; p++)
      scan_bucket(&table->buckets[(key + steps[p]) % BUCKETS], region, seen, ranking);
  }
  free(seen);
  return ranking;
}

/* A transport problem, solved by successive shortest paths. */
struct transport {
  int sources, sinks;
  float supply[MAX_REGIONS], demand[MAX_REGIONS];
  int cost[MAX_REGIONS][MAX_REGIONS]; /* Integers, so that rounding cannot make a negative cycle. */
  float flow[MAX_REGIONS][MAX_REGIONS];
  int source_before[MAX_REGIONS], sink_before[MAX_REGIONS]; /* The tree of cheapest paths. */
};

enum { COST_SCALE = 1 << 16, UNREACHED = 1 << 30, NONE = -1 };

/* Bellman-Ford, from every source that has weight left. Returns the nearest sink that has room, or NONE. */
static int find_cheapest_path(struct transport* t) {
  int to_source[MAX_REGIONS], to_sink[MAX_REGIONS];
  for (int i = 0; i < MAX_REGIONS; i++) {
    to_source[i] = t->supply[i] > CRUMB ? 0 : UNREACHED;
    to_sink[i] = UNREACHED;
    t->sink_before[i] = NONE;
  }
  for (bool changed = true; changed;) {
    changed = false;
    for (int i = 0; i < t->sources; i++) {
      for (int j = 0; j < t->sinks; j++) {
        if (to_source[i] != UNREACHED && to_source[i] + t->cost[i][j] < to_sink[j]) {
          to_sink[j] = to_source[i] + t->cost[i][j];
          t->source_before[j] = i;
          changed = true;
        } else if (t->flow[i][j] > 0 && to_sink[j] != UNREACHED &&
                   to_sink[j] - t->cost[i][j] < to_source[i]) {
          to_source[i] = to_sink[j] - t->cost[i][j];
          t->sink_before[i] = j;
          changed = true;
        }
      }
    }
  }

  int nearest = NONE, least = UNREACHED;
  for (int j = 0; j < t->sinks; j++) {
    if (t->demand[j] <= CRUMB || to_sink[j] >= least) continue;
    nearest = j;
    least = to_sink[j];
  }
  return nearest;
}

static void send_along_path(struct transport* t, int sink) {
  float amount = t->demand[sink];
  int source = t->source_before[sink];
  for (int j; (j = t->sink_before[source]) != NONE; source = t->source_before[j]) {
    amount = fminf(amount, t->flow[source][j]);
  }
  amount = fminf(amount, t->supply[source]);

  t->supply[source] -= amount;
  t->demand[sink] -= amount;
  while (sink != NONE) {
    source = t->source_before[sink];
    t->flow[source][sink] += amount;
    sink = t->sink_before[source];
    if (sink != NONE) t->flow[source][sink] -= amount;
  }
}

float image_distance(struct signature from, struct signature to) {
  struct transport t = {.sources = from.count, .sinks = to.count};
  for (int j = 0; j < to.count; j++) t.demand[j] = to.regions[j].weight;
  for (int i = 0; i < from.count; i++) {
    t.supply[i] = from.regions[i].weight;
    for (int j = 0; j < to.count; j++)
      t.cost[i][j] = region_distance(&from.regions[i], &to.regions[j]) * COST_SCALE;
  }
  for (int sink; (sink = find_cheapest_path(&t)) != NONE;) send_along_path(&t, sink);

  float work = 0;
  for (int i = 0; i < from.count; i++) {
    for (int j = 0; j < to.count; j++) work += t.flow[i][j] * t.cost[i][j];
  }
  return work / COST_SCALE;
}

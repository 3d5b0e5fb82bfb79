/* k-means that can kill itself in the middle of an iteration, and goes on from what it recovers. The centres,
 * the count of iterations and each point's label are persistent. The points are input, which each run makes
 * again. An operation is an iteration that this run had to do. */
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "../memory/memory.h"

enum { DIMENSIONS = 8, CLUSTERS = 32 };

/* Whole coordinates add up exactly, so the result does not depend on the number of threads. */
typedef int32_t point[DIMENSIONS];

struct model {
  long iteration;
  point centres[CLUSTERS];
  /* Each iteration sets them all again, so a crash may leave any mixture of old and new. */
  uint8_t labels[];
};

struct tally {
  _Alignas(64) long members[CLUSTERS];
  long sums[CLUSTERS][DIMENSIONS];
};

static long threads = 4, point_count = 100000, iterations = 100, kill_at = -1, progress = 0;
static point* points;
static struct model* model;
static struct tally* tallies;

static int nearest_centre(const point* centres, const point p) {
  int nearest = 0;
  int32_t least = INT32_MAX;
  for (int c = 0; c < CLUSTERS; c++) {
    int32_t distance = 0;
    for (int d = 0; d < DIMENSIONS; d++) distance += (p[d] - centres[c][d]) * (p[d] - centres[c][d]);
    if (distance < least) {
      nearest = c;
      least = distance;
    }
  }
  return nearest;
}

static void label_points(long first, long end, struct tally* tally) {
  const point* centres = model->iteration == 0 ? points : model->centres;
  for (long p = first; p < end; p++) {
    const int c = nearest_centre(centres, points[p]);
    model->labels[p] = c;
    tally->members[c]++;
    for (int d = 0; d < DIMENSIONS; d++) tally->sums[c][d] += points[p][d];
  }
}

static void move_centres(void) {
  for (int c = 0; c < CLUSTERS; c++) {
    for (int d = 0; d < DIMENSIONS; d++) {
      long sum = 0, members = 0;
      for (long t = 0; t < threads; t++) {
        sum += tallies[t].sums[c][d];
        members += tallies[t].members[c];
      }
      if (members > 0) model->centres[c][d] = sum / members;
    }
  }
}

static void work(long thread) {
  while (model->iteration < iterations) {
    memset(&tallies[thread], 0, sizeof *tallies);
    label_points(point_count * thread / threads, point_count * (thread + 1) / threads, &tallies[thread]);
    wait_for_team();
    if (thread == 0) {
      begin_update();
      move_centres();
      /* The worst moment: all of an iteration's work is lost, and the centres are ahead of the count. */
      if (model->iteration == kill_at) kill_self();
      model->iteration++;
      end_update();
      if (progress) dprintf(STDOUT_FILENO, "%ld\n", model->iteration);
    }
    wait_for_team();
  }
}

int main(int argc, char** argv) {
  (void)argc;
  parse_arguments(argv, (struct parameter[]){
                            {"threads", &threads, 1, MAX_THREADS, "threads"},
                            {"points", &point_count, CLUSTERS, 1L << 31, "points"},
                            {"iterations", &iterations, 1, 1L << 30, "iterations, of all runs together"},
                            {"kill_at", &kill_at, -1, 1L << 30, "iterations to finish before dying, or -1"},
                            {"progress", &progress, 0, 1, "whether to print each iteration's number"},
                            {0},
                        });
  points = map_volatile(point_count * sizeof *points);
  for (long p = 0; p < point_count; p++)
    for (int d = 0; d < DIMENSIONS; d++) points[p][d] = below(mix(p * DIMENSIONS + d), 10000);
  tallies = map_volatile(threads * sizeof *tallies);
  model = open_root(sizeof *model + point_count, 0);

  const long left = iterations - model->iteration;
  const double seconds = time_threads(threads, NULL, work);
  report(seconds, left, digest_bytes(0, model, sizeof *model + point_count));
  return 0;
}

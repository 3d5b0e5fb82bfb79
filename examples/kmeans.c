/* k-means clustering that goes on after a crash, to the result of an undisturbed run.
 *
 * This is an ordinary pthreads program, apart from one #include and the four lines marked CHANGED. Only the
 * centres and the iteration count are persistent: the points are input, and each run makes them again.
 */
#include <nvthreads.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>

enum { POINTS = 200000, DIMENSIONS = 4, CLUSTERS = 16, ITERATIONS = 100, THREADS = 4 };

struct model {
  int iteration;
  double centres[CLUSTERS][DIMENSIONS];
};

struct share {
  pthread_t thread;
  int first_point;
  long members[CLUSTERS];
  double sums[CLUSTERS][DIMENSIONS];
};

static double points[POINTS][DIMENSIONS];
static struct model* model;

static int nearest_centre(const double* point) {
  int nearest = 0;
  double least = 0;
  for (int c = 0; c < CLUSTERS; c++) {
    const double* centre = model->iteration ? model->centres[c] : points[c];
    double distance = 0;
    for (int d = 0; d < DIMENSIONS; d++) distance += (point[d] - centre[d]) * (point[d] - centre[d]);
    if (c == 0 || distance < least) {
      nearest = c;
      least = distance;
    }
  }
  return nearest;
}

static void* assign_points(void* argument) {
  struct share* share = argument;
  for (int p = share->first_point; p < share->first_point + POINTS / THREADS; p++) {
    int c = nearest_centre(points[p]);
    share->members[c]++;
    for (int d = 0; d < DIMENSIONS; d++) share->sums[c][d] += points[p][d];
  }
  return NULL;
}

static void move_centres(const struct share* shares) {
  for (int c = 0; c < CLUSTERS; c++) {
    for (int d = 0; d < DIMENSIONS; d++) {
      double sum = 0, members = 0;
      for (int t = 0; t < THREADS; t++) {
        sum += shares[t].sums[c][d];
        members += shares[t].members[c];
      }
      if (members > 0) model->centres[c][d] = sum / members;
    }
  }
}

int main(void) {
  for (int p = 0; p < POINTS; p++)
    for (int d = 0; d < DIMENSIONS; d++) points[p][d] = drand48();

  model = nvmalloc(sizeof *model, "model"); /* CHANGED: was calloc(1, sizeof *model) */
  if (!model) {
    perror("kmeans");
    return 1;
  }

  while (model->iteration < ITERATIONS) {
    struct share shares[THREADS] = {0};
    for (int t = 0; t < THREADS; t++) {
      shares[t].first_point = t * (POINTS / THREADS);
      pthread_create(&shares[t].thread, NULL, assign_points, &shares[t]);
    }
    for (int t = 0; t < THREADS; t++) pthread_join(shares[t].thread, NULL);

    nvbegin(); /* CHANGED: the centres and the count move together, or not at all */
    move_centres(shares);
    model->iteration++;
    nvend(); /* CHANGED */
    if (model->iteration % 10 == 0) fprintf(stderr, "iteration %d\n", model->iteration);
  }

  for (int c = 0; c < CLUSTERS; c++)
    for (int d = 0; d < DIMENSIONS; d++)
      printf("%.9f%c", model->centres[c][d], d + 1 < DIMENSIONS ? ' ' : '\n');
  nvfree(model); /* CHANGED: was free(model) */
  return 0;
}

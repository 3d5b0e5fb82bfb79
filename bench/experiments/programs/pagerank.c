/* PageRank by power iteration, with a barrier after each step. The ranks are persistent. The graph is input,
 * which each run makes again. One thread sums a vertex's links, always in the same order, so the result is
 * the same to the last bit for any number of threads. An operation is one iteration. */
#include <math.h>

#include "../memory/memory.h"

/* The warm-up writes each array of ranks once. */
enum { WARM_ITERATIONS = 2 };
static const double DAMPING = 0.85;

static long threads = 4, vertices = 100000, degree = 16, iterations = 20, seed = 1;

/* The links into vertex v come from sources[first_link[v]] up to sources[first_link[v + 1]]. */
static long* first_link;
static uint32_t* sources;
static double* inverse_out_degree;
static double* ranks[2];

/* The vertex of popularity k is drawn with a weight of k^(-2/3), so degrees follow a power law with the
 * exponent 2.5. Multiplying by a prime scatters the popular ones. */
static uint32_t draw_vertex(uint64_t random) {
  const double u = fraction(random);
  return (uint64_t)(u * u * u * (double)vertices) * 2654435761 % vertices;
}

/* The first links form a ring, so that no vertex is a dead end, through which rank would leak. */
static uint32_t source_of(long link) {
  return link < vertices ? link : draw_vertex(mix(mix(seed) + 2 * link));
}

static uint32_t target_of(long link) {
  return link < vertices ? (link + 1) % vertices : draw_vertex(mix(mix(seed) + 2 * link + 1));
}

static void make_graph(void) {
  const long links = vertices * degree;
  first_link = map_volatile((vertices + 1) * sizeof *first_link);
  sources = map_volatile(links * sizeof *sources);
  inverse_out_degree = map_volatile(vertices * sizeof *inverse_out_degree);
  for (long link = 0; link < links; link++) first_link[target_of(link)]++;
  for (long v = 0; v < vertices; v++) first_link[v + 1] += first_link[v];
  for (long link = 0; link < links; link++) {
    const uint32_t source = source_of(link);
    sources[--first_link[target_of(link)]] = source;
    inverse_out_degree[source]++;
  }
  for (long v = 0; v < vertices; v++) inverse_out_degree[v] = 1 / inverse_out_degree[v];
}

/* Threads get equal numbers of links, since the vertices are far from equal. */
static long first_vertex_of(long thread) {
  long v = 0;
  while (first_link[v] < first_link[vertices] * thread / threads) v++;
  return v;
}

static void iterate(long thread, long count) {
  const long first = first_vertex_of(thread), end = first_vertex_of(thread + 1);
  for (long step = 0; step < count; step++) {
    const double* old = ranks[step % 2];
    double* new = ranks[(step + 1) % 2];
    for (long v = first; v < end; v++) {
      double sum = 0;
      for (long link = first_link[v]; link < first_link[v + 1]; link++)
        sum += old[sources[link]] * inverse_out_degree[sources[link]];
      new[v] = (1 - DAMPING) / (double)vertices + DAMPING* sum;
    }
    wait_for_team();
  }
}

static void warm_up(long thread) { iterate(thread, WARM_ITERATIONS); }

static void work(long thread) { iterate(thread, iterations); }

int main(int argc, char** argv) {
  (void)argc;
  parse_arguments(argv, (struct parameter[]){
                            {"threads", &threads, 1, MAX_THREADS, "threads"},
                            {"vertices", &vertices, 1, 1L << 31, "vertices"},
                            {"degree", &degree, 1, 1024, "links for each vertex, on average"},
                            {"iterations", &iterations, 1, 1L << 30, "timed iterations"},
                            {"seed", &seed, 0, 1L << 62, "chooses the graph"},
                            {0},
                        });
  make_graph();
  ranks[0] = open_root(2 * vertices * sizeof(double), 0);
  ranks[1] = ranks[0] + vertices;
  for (long v = 0; v < vertices; v++) ranks[0][v] = 1 / (double)vertices;
  const double seconds = time_threads(threads, warm_up, work);

  const double* result = ranks[iterations % 2];
  double total = 0;
  for (long v = 0; v < vertices; v++) total += result[v];
  if (fabs(total - 1) > 1e-6) fail("the ranks add up to %f", total);
  report(seconds, iterations, digest_bytes(0, result, vertices * sizeof *result));
  return 0;
}

/* Heat spreading along a rod, on any number of MPI ranks, which go on from the same iteration after a crash.
 *
 *   NVTHREADS_STORE=heat.%r.nvstore mpirun -n 4 ./heat [ITERATIONS]
 *
 * Each rank has its own store, so a crash can leave some ranks ahead of others. Two rules mend that:
 *   - No rank starts an iteration until all have made the last one durable, so they differ by one at most.
 *   - Each keeps its last two iterations, so one that is ahead can go back.
 */
#include <mpi.h>
#include <nvthreads.h>
#include <stdio.h>
#include <stdlib.h>

enum { CELLS = 1024, REPORT_EVERY = 10 };

struct part {
  int ranks;
  long done; /* Iterations, the last of which is in cells[done % 2]. */
  double cells[2][CELLS];
};

static int rank, ranks;

static void require(bool holds, const char* complaint) {
  if (holds) return;
  fprintf(stderr, "heat: rank %d: %s\n", rank, complaint);
  exit(1); /* mpirun ends the other ranks. */
}

static struct part* open_part(void) {
  nvbegin();
  struct part* part = nvmalloc(sizeof *part, "part");
  require(part, "cannot allocate its part of the rod");
  if (part->ranks == 0) {
    part->ranks = ranks;
    for (int i = 0; i < CELLS; i++) part->cells[0][i] = (rank * CELLS + i) % 97;
  }
  nvend();
  require(part->ranks == ranks, "its store is from a job with another number of ranks");
  return part;
}

/* Returns the last iteration that every rank has. */
static long agree(const struct part* part) {
  long mine = part->done, least, most;
  MPI_Allreduce(&mine, &least, 1, MPI_LONG, MPI_MIN, MPI_COMM_WORLD);
  MPI_Allreduce(&mine, &most, 1, MPI_LONG, MPI_MAX, MPI_COMM_WORLD);
  require(most - least <= 1, "the stores are too far apart: one is lost, or from another job");
  return least;
}

/* MPI gets volatile buffers, since a network card's or another process's writes would not be logged. */
static double exchange(double edge, int to, int from) {
  double theirs = 0; /* Beyond the ends of the rod. */
  MPI_Sendrecv(&edge, 1, MPI_DOUBLE, to, 0, &theirs, 1, MPI_DOUBLE, from, 0, MPI_COMM_WORLD,
               MPI_STATUS_IGNORE);
  return theirs;
}

static void iterate(struct part* part, long done) {
  const double* old = part->cells[done % 2];
  double* next = part->cells[(done + 1) % 2];
  const int left = rank > 0 ? rank - 1 : MPI_PROC_NULL, right = rank + 1 < ranks ? rank + 1 : MPI_PROC_NULL;
  const double before = exchange(old[CELLS - 1], right, left), after = exchange(old[0], left, right);

  nvbegin();
  for (int i = 0; i < CELLS; i++)
    next[i] = old[i] / 2 + ((i > 0 ? old[i - 1] : before) + (i + 1 < CELLS ? old[i + 1] : after)) / 4;
  part->done = done + 1;
  nvend();

  require(nvsync() == 0, "cannot make its store durable");
  MPI_Barrier(MPI_COMM_WORLD);
}

static void print_result(const double* cells, long done) {
  double mine = 0, total;
  for (int i = 0; i < CELLS; i++) mine += cells[i] * cells[i];
  MPI_Reduce(&mine, &total, 1, MPI_DOUBLE, MPI_SUM, 0, MPI_COMM_WORLD);
  if (rank == 0) printf("after %ld iterations, the sum of squares is %.17g\n", done, total);
}

int main(int argc, char** argv) {
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &ranks);
  const long iterations = argc > 1 ? atol(argv[1]) : 100;

  struct part* part = open_part();
  long done = agree(part);
  printf("rank %d has %ld iterations, and goes on from %ld\n", rank, part->done, done);
  fflush(stdout);

  while (done < iterations) {
    iterate(part, done++);
    if (rank == 0 && done % REPORT_EVERY == 0) printf("durable: %ld\n", done);
    fflush(stdout);
  }
  print_result(part->cells[done % 2], done);
  MPI_Finalize();
  return 0;
}

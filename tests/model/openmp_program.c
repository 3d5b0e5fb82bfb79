/* Regions that nest across threads: a master holds a lock while OpenMP's workers take their own. See actor.h.
 */

#include "pool.h"

/* Each compiler has an omp.h of its own, and the linter has none. */
int omp_get_num_threads(void);
int omp_get_thread_num(void);

/* libgomp may spin or sleep at its barriers. A sleep is a system call, which carries dependence. */
static void order_by_openmp(void) {
#pragma omp parallel num_threads(1 + POOL_WORKERS)
  {
    CHECK(omp_get_num_threads() == 1 + POOL_WORKERS);
    if (omp_get_thread_num() != MASTER) fill_share(&actors[omp_get_thread_num()]);
  }
}

/* Here nothing but atomics ever passes, as between threads that always find their barriers spinning. */
static void run_one_team(void) {
#pragma omp parallel num_threads(1 + POOL_WORKERS)
  {
    CHECK(omp_get_num_threads() == 1 + POOL_WORKERS);
    struct actor* self = &actors[omp_get_thread_num()];
    if (self->index == MASTER)
      lead_pool(self, order_by_atomics);
    else
      serve_pool(self);
  }
}

static void* run_bystander(void* unused) {
  stand_by(&actors[BYSTANDER], &pool.is_closed);
  return unused;
}

int main(int argc, char** argv) {
  open_chronicle(argc, argv);
  pool.workers_lock = true;
  pool.stores = below(&actors[MASTER], 2) == 0 ? SMALL_STORES : ANY_STORES;
  const pthread_t bystander = start_thread(run_bystander, 0);
  if (below(&actors[MASTER], 3) == 0)
    lead_pool(&actors[MASTER], order_by_openmp);
  else
    run_one_team();
  join_thread(bystander);
  return end_program(argv);
}

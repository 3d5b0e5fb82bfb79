/* Apart from experiment.c, so that only a program that has a team needs make_durable(). */
#include "experiment.h"

struct moment {
  double seconds, cpu_seconds;
};

static struct {
  void (*warm_up)(long thread);
  void (*work)(long thread);
  pthread_barrier_t barrier;
  struct moment start, end;
} team;

void wait_for_team(void) { pthread_barrier_wait(&team.barrier); }

/* One sync serves all threads: through the barrier, the first has seen what the others wrote. */
static void finish_phase(long thread, struct moment* moment) {
  wait_for_team();
  if (thread == 0) {
    make_durable();
    moment->cpu_seconds = cpu_seconds_now();
    moment->seconds = seconds_now();
  }
  wait_for_team();
}

static void* run_phases(void* argument) {
  const long thread = (long)argument;
  if (team.warm_up) team.warm_up(thread);
  finish_phase(thread, &team.start);
  team.work(thread);
  finish_phase(thread, &team.end);
  return NULL;
}

double time_threads(long threads, void (*warm_up)(long thread), void (*work)(long thread)) {
  pthread_t handles[MAX_THREADS];
  team.warm_up = warm_up;
  team.work = work;
  pthread_barrier_init(&team.barrier, NULL, threads);
  for (long t = 0; t < threads; t++) handles[t] = start_thread(run_phases, (void*)t);
  for (long t = 0; t < threads; t++) join_thread(handles[t]);
  pthread_barrier_destroy(&team.barrier);
  timed_cpu_seconds = team.end.cpu_seconds - team.start.cpu_seconds;
  return team.end.seconds - team.start.seconds;
}

// Affinity is per thread. It can be set at creation or by another thread, and sched_getcpu agrees.
#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>

#include "../common/check.h"
#include "../common/threading.h"

static atomic_int wanted_cpu;

static cpu_set_t only(int cpu) {
  cpu_set_t set;
  CPU_ZERO(&set);
  CPU_SET(cpu, &set);
  return set;
}

static void* confirm_twice(void* step) {
  for (int i = 0; i < 2; i++) {
    cpu_set_t expected = only(wanted_cpu);
    cpu_set_t actual;
    CHECK_OK(sched_getaffinity(0, sizeof actual, &actual));
    CHECK(CPU_EQUAL(&actual, &expected));
    CHECK_EQ(sched_getcpu(), wanted_cpu);
    pthread_barrier_wait(step);
    pthread_barrier_wait(step);
  }
  return NULL;
}

int main(void) {
  cpu_set_t allowed;
  CHECK_OK(sched_getaffinity(0, sizeof allowed, &allowed));
  while (!CPU_ISSET(wanted_cpu, &allowed)) wanted_cpu++;
  pthread_barrier_t step;
  CHECK_OK(pthread_barrier_init(&step, NULL, 2));
  pthread_attr_t attributes;
  cpu_set_t set = only(wanted_cpu);
  CHECK_OK(pthread_attr_init(&attributes));
  CHECK_OK(pthread_attr_setaffinity_np(&attributes, sizeof set, &set));
  pthread_t thread;
  CHECK_OK(pthread_create(&thread, &attributes, confirm_twice, &step));
  pthread_barrier_wait(&step);

  for (wanted_cpu = CPU_SETSIZE - 1; !CPU_ISSET(wanted_cpu, &allowed);) wanted_cpu--;
  set = only(wanted_cpu);
  CHECK_OK(pthread_setaffinity_np(thread, sizeof set, &set));
  for (int i = 0; i < 3; i++) pthread_barrier_wait(&step);
  join_thread(thread);
  CHECK_OK(sched_getaffinity(0, sizeof set, &set));
  CHECK(CPU_EQUAL(&set, &allowed));
}

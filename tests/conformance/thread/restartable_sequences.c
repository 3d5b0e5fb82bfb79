// The kernel keeps each thread's rseq area up to date, whatever size this kernel and C library give it.
#include <dlfcn.h>
#include <linux/rseq.h>
#include <stddef.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "../common/check.h"
#include "../common/threading.h"

static const ptrdiff_t* offset;

static void* follow_cpus(void* unused) {
  const volatile struct rseq* area = (void*)((char*)__builtin_thread_pointer() + *offset);
  cpu_set_t allowed;
  CHECK_OK(sched_getaffinity(0, sizeof allowed, &allowed));
  for (int cpu = 0; cpu < CPU_SETSIZE; cpu++) {
    if (!CPU_ISSET(cpu, &allowed)) continue;
    cpu_set_t one;
    CPU_ZERO(&one);
    CPU_SET(cpu, &one);
    CHECK_OK(sched_setaffinity(0, sizeof one, &one));
    CHECK_EQ(area->cpu_id, cpu);
  }
  CHECK_OK(sched_setaffinity(0, sizeof allowed, &allowed));
  return unused;
}

int main(void) {
  offset = dlsym(RTLD_DEFAULT, "__rseq_offset");
  const unsigned* size = dlsym(RTLD_DEFAULT, "__rseq_size");
  if (size == NULL || *size == 0) return 0;  // This C library registers none.
  run_in_threads(3, follow_cpus);
  follow_cpus(NULL);
  const pid_t child = fork();
  CHECK(child >= 0);
  run_in_thread(follow_cpus, NULL);
  follow_cpus(NULL);
  if (child == 0) _exit(0);
  int status;
  CHECK_EQ(waitpid(child, &status, 0), child);
  CHECK_EQ(status, 0);
}

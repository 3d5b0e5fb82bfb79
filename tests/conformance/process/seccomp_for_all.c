// A seccomp filter that one thread installs with TSYNC binds the threads that sleep, and later ones.
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <semaphore.h>
#include <stddef.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "../common/check.h"
#include "../common/threading.h"

static sem_t installed;

static void* check_bound(void* unused) {
  CHECK_OK(sem_wait(&installed));
  CHECK_FAILS(syscall(SYS_getpriority, 0, 0), EDOM);
  return unused;
}

static void* install(void* unused) {
  struct sock_filter rules[] = {
      BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
      BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_getpriority, 0, 1),
      BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EDOM),
      BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
  };
  CHECK_OK(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0));
  CHECK_OK(syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, SECCOMP_FILTER_FLAG_TSYNC,
                   &(struct sock_fprog){4, rules}));
  for (int i = 0; i < 3; i++) CHECK_OK(sem_post(&installed));
  return unused;
}

int main(void) {
  CHECK_OK(sem_init(&installed, 0, 0));
  pthread_t sleeper = start_thread(check_bound, NULL);
  run_in_thread(install, NULL);
  join_thread(sleeper);
  check_bound(NULL);
  run_in_thread(check_bound, NULL);
}

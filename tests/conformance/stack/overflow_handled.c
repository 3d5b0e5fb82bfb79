// A handler on an alternate stack catches a stack overflow, in a worker and in main, near the stack's end.
#include <pthread.h>
#include <setjmp.h>
#include <signal.h>
#include <sys/resource.h>

#include "../common/check.h"
#include "../common/mappings.h"
#include "../common/signals.h"
#include "../common/threading.h"

static __thread sigjmp_buf recovery;
static __thread char* volatile fault_address;

static void recover(int signal, siginfo_t* info, void* context) {
  CHECK(context != NULL);
  fault_address = info->si_addr;
  siglongjmp(recovery, signal);
}

static long recurse(long depth) {
  volatile char frame[256];
  frame[0] = 1;
  return depth == 0 ? 0 : recurse(depth - 1) + frame[0];
}

static void* overflow(void* unused) {
  pthread_attr_t attributes;
  void* lowest;
  size_t size;
  CHECK_OK(pthread_getattr_np(pthread_self(), &attributes));
  CHECK_OK(pthread_attr_getstack(&attributes, &lowest, &size));
  CHECK_OK(sigaltstack(&(stack_t){.ss_sp = map_private(16 * kPage), .ss_size = 16 * kPage}, NULL));
  if (sigsetjmp(recovery, 1) == 0) CHECK_NEVER_RETURNS(recurse(1L << 40));
  CHECK(labs(fault_address - (char*)lowest) < 1 << 16);
  return unused;
}

int main(void) {
  // Without a limit, main's stack would grow until memory ran out.
  struct rlimit limit;
  CHECK_OK(getrlimit(RLIMIT_STACK, &limit));
  if (limit.rlim_cur > 8 << 20) limit.rlim_cur = 8 << 20;
  CHECK_OK(setrlimit(RLIMIT_STACK, &limit));
  set_info_handler(SIGSEGV, recover, SA_ONSTACK);
  run_in_thread(overflow, NULL);
  overflow(NULL);
}

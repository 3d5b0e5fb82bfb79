// Once mprotect or munmap returns, a thread that spins without any call has lost its access.
#include <pthread.h>
#include <setjmp.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/mman.h>

#include "../common/check.h"
#include "../common/mappings.h"
#include "../common/signals.h"
#include "../common/threading.h"

static char* page;
static atomic_int step, restored;
static sigjmp_buf recovery;

static void recover(int signal) { siglongjmp(recovery, signal); }

static void* spin(void* unused) {
  for (volatile int round = 0; round < 2; round++) {
    *page = 1;
    // sigsetjmp makes a system call, so it comes before the spinning.
    if (sigsetjmp(recovery, 1) == 0) {
      step++;
      while (step != 3 * round + 2) continue;
      CHECK_NEVER_RETURNS(*(volatile char*)page = 2);
    }
    step++;
    while (round == 0 && !restored) continue;
  }
  return unused;
}

int main(void) {
  set_handler(SIGSEGV, recover, 0);
  page = map_private(kPage);
  pthread_t thread = start_thread(spin, NULL);
  await_value(&step, 1);
  CHECK_OK(mprotect(page, kPage, PROT_READ));
  step = 2;
  await_value(&step, 3);
  CHECK_EQ(*page, 1);
  CHECK_OK(mprotect(page, kPage, PROT_READ | PROT_WRITE));
  restored = 1;
  await_value(&step, 4);
  CHECK_OK(munmap(page, kPage));
  step = 5;
  join_thread(thread);
}

// The program's SIGSEGV handler sees its own faults and no others, and can repair one and return.
#include <signal.h>
#include <stdatomic.h>
#include <sys/mman.h>

#include "../common/check.h"
#include "../common/heap.h"
#include "../common/mappings.h"
#include "../common/signals.h"
#include "../common/threading.h"

enum { kPages = 16 };
static char* area;
static atomic_int faults;

static void repair(int signal, siginfo_t* info, void* context) {
  CHECK(signal == SIGSEGV && context != NULL);
  CHECK_EQ(info->si_code, SEGV_ACCERR);
  char* page = area + faults++ * kPage;
  CHECK_EQ(info->si_addr, page + 5);
  CHECK_OK(mprotect(page, kPage, PROT_READ | PROT_WRITE));
}

static void* touch(void* unused) {
  char* block = allocate(kPages * kPage);
  for (int i = 0; i < kPages; i++) {
    block[i * kPage] = 1;
    ((volatile char*)area)[i * kPage + 5] = 1;
  }
  return unused;
}

int main(void) {
  area = map_or_fail(NULL, kPages * kPage, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1);
  struct sigaction action;
  CHECK_OK(sigaction(SIGSEGV, NULL, &action));
  CHECK(action.sa_handler == SIG_DFL);
  set_info_handler(SIGSEGV, repair, 0);
  run_in_thread(touch, NULL);
  CHECK_EQ(faults, kPages);
  for (int i = 0; i < kPages; i++) CHECK_EQ(area[i * kPage + 5], 1);
  CHECK_OK(sigaction(SIGSEGV, NULL, &action));
  CHECK(action.sa_sigaction == repair);
}

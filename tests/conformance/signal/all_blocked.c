// A program that blocks every signal can still call, allocate, map and start threads, and reads its mask
// back.
#include <signal.h>
#include <string.h>
#include <sys/mman.h>

#include "../common/check.h"
#include "../common/heap.h"
#include "../common/mappings.h"
#include "../common/signals.h"
#include "../common/threading.h"

static char* block;
static char* page;

static void* work(void* unused) {
  CHECK(is_blocked(SIGSEGV) && is_blocked(SIGSYS) && is_blocked(SIGBUS) && is_blocked(SIGRTMAX));
  block = allocate(100000);
  memset(block, 7, 100000);
  page = map_private(kPage);
  page[0] = 8;
  CHECK_OK(mprotect(page, kPage, PROT_READ));
  return unused;
}

int main(void) {
  sigset_t all;
  sigfillset(&all);
  CHECK_OK(sigprocmask(SIG_SETMASK, &all, NULL));
  run_in_thread(work, NULL);
  CHECK(all_bytes_are(block, 100000, 7));
  CHECK_EQ(page[0], 8);
  work(NULL);
}

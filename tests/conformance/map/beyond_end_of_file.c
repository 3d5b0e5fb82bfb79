// Touching a mapping beyond the end of its file raises SIGBUS in the thread that did it.
#include <setjmp.h>
#include <signal.h>
#include <sys/mman.h>

#include "../common/check.h"
#include "../common/mappings.h"
#include "../common/signals.h"
#include "../common/threading.h"

static char* mapping;
static __thread sigjmp_buf recovery;

static void recover(int signal, siginfo_t* info, void* context) {
  CHECK(context != NULL && info->si_addr == mapping + kPage);
  siglongjmp(recovery, signal);
}

static void* touch(void* unused) {
  CHECK_EQ(mapping[0], 'a');
  if (sigsetjmp(recovery, 1) == 0) CHECK_NEVER_RETURNS(*(volatile char*)(mapping + kPage));
  return unused;
}

int main(void) {
  set_info_handler(SIGBUS, recover, 0);
  start_thread(sleep_forever, NULL);
  mapping = map_or_fail(NULL, 2 * kPage, PROT_READ, MAP_PRIVATE, create_file(kPage, 'a'));
  run_in_thread(touch, NULL);
}

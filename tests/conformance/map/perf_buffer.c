// The kernel gives no new process the buffer of a perf event, but a new thread has it.
#include <linux/perf_event.h>
#include <sys/syscall.h>

#include "../common/check.h"
#include "../common/mappings.h"
#include "../common/servant.h"

static struct perf_event_mmap_page* buffer;

static void* read_header(void* unused) {
  CHECK_EQ(buffer->data_size, kPage);
  return unused;
}

int main(void) {
  start_servant();
  struct perf_event_attr event = {.type = PERF_TYPE_SOFTWARE, .size = sizeof event, .exclude_kernel = 1};
  const int descriptor = syscall(SYS_perf_event_open, &event, 0, -1, -1, 0);
  // Many systems allow no events.
  if (descriptor < 0) return 0;
  buffer = (void*)map_or_fail(NULL, 2 * kPage, PROT_READ | PROT_WRITE, MAP_SHARED, descriptor);
  run_everywhere(read_header);
}

// An ioctl that follows a pointer into the heap succeeds.
#include <net/if.h>
#include <sys/ioctl.h>
#include <sys/socket.h>

#include "../common/check.h"
#include "../common/heap.h"
#include "../common/threading.h"

enum { kSize = 4096, kCalls = 10000 };

static void* list_interfaces(void* unused) {
  const int descriptor = socket(AF_INET, SOCK_DGRAM, 0);
  char* buffer = allocate(1 << 20);
  for (int i = 0; i < kCalls; i++) {
    struct ifconf request = {.ifc_len = kSize, .ifc_buf = buffer + (1 << 19)};
    CHECK_OK(ioctl(descriptor, SIOCGIFCONF, &request));
  }
  return unused;
}

int main(void) { run_in_threads(2, list_interfaces); }

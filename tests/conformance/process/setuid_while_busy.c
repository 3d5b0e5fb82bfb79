// setuid completes while other threads change mappings, although for a moment they belong to different users.
#include <sys/mman.h>
#include <unistd.h>

#include "../common/check.h"
#include "../common/children.h"
#include "../common/mappings.h"
#include "../common/threading.h"

static atomic_int rounds;

static void* map_and_unmap(void* unused) {
  for (; rounds >= 0; rounds++) CHECK_OK(munmap(map_private(kPage), kPage));
  return unused;
}

int main(void) {
  for (int attempt = 0; attempt < 8; attempt++) {
    pid_t child = fork_or_fail();
    if (child == 0) {
      for (int i = 0; i < 3; i++) start_thread(map_and_unmap, NULL);
      while (rounds < 20) continue;
      CHECK_OK(setuid(getuid() == 0 ? 65534 : getuid()));
      for (int until = rounds + 20; rounds < until;) continue;
      _exit(0);
    }
    CHECK_OK(exit_code_of(child));
  }
}

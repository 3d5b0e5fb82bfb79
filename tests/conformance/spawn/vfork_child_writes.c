// A vfork child's first write to a large private file mapping reaches its parent, and harms nothing.
#include <sys/mman.h>
#include <unistd.h>

#include "../common/check.h"
#include "../common/children.h"
#include "../common/mappings.h"
#include "../common/threading.h"

enum { kSize = 4 << 20 };

int main(void) {
  start_thread(sleep_forever, NULL);
  volatile char* file =
      map_or_fail(NULL, kSize, PROT_READ | PROT_WRITE, MAP_PRIVATE, create_file(kSize, 'a'));
  pid_t child = vfork();
  if (child == 0) {
    file[0] = 'b';  // NOLINT(clang-analyzer-unix.Vfork): programs do this
    _exit(0);
  }
  CHECK_OK(exit_code_of(child));
  CHECK_EQ(file[0], 'b');
}

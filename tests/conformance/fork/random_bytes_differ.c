// getrandom keeps its state in memory from glibc 2.41 on, and no two threads or processes may draw the same.
#include <stdint.h>
#include <sys/mman.h>
#include <sys/random.h>
#include <sys/wait.h>

#include "../common/check.h"
#include "../common/threading.h"

// MAP_DROPPABLE, which holds that state.
enum { kDroppable = 0x08, kDrawers = 4 };

static uint64_t* drawn;

static void* draw(void* index) {
  CHECK_EQ(getrandom(&drawn[(long)index], sizeof *drawn, 0), sizeof *drawn);
  return NULL;
}

int main(void) {
  drawn = mmap(NULL, 4096, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  run_in_threads(2, draw);
  draw((void*)2);
  char* state = mmap(NULL, 4096, PROT_READ | PROT_WRITE, kDroppable | MAP_ANONYMOUS, -1, 0);
  puts(state != MAP_FAILED ? "droppable" : "not droppable");
  if (state != MAP_FAILED) *state = 1;

  const pid_t child = fork();
  CHECK(child >= 0);
  draw((void*)(child == 0 ? 2L : 3L));
  if (child == 0) _exit(state != MAP_FAILED && *state != 0);
  int status;
  CHECK_EQ(waitpid(child, &status, 0), child);
  CHECK_EQ(status, 0);
  for (int i = 0; i < kDrawers; i++) {
    for (int j = 0; j < i; j++) CHECK(drawn[i] != drawn[j]);
  }
}

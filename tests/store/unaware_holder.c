/* Knows nothing of the library. Fills its heap under a lock while another thread keeps a region open, says
 * "ready", and exits at the end of its input.
 */
#include "../support/check.h"

static pthread_mutex_t outer = PTHREAD_MUTEX_INITIALIZER;
static pthread_mutex_t inner = PTHREAD_MUTEX_INITIALIZER;
static char* volatile block;

static void* fill(void* unused) {
  for (int round = 0; round < 64; round++) {
    pthread_mutex_lock(&inner);
    fill_pattern(block, 64 * KIB, round);
    pthread_mutex_unlock(&inner);
  }
  return unused;
}

int main(void) {
  CHECK((block = malloc(64 * KIB)));
  join_thread(start_thread(fill, 0));
  pthread_mutex_lock(&outer);
  block[0]++;
  join_thread(start_thread(fill, 0));
  pthread_mutex_unlock(&outer);
  CHECK(write(STDOUT_FILENO, "ready\n", 6) == 6);
  for (char byte; read(STDIN_FILENO, &byte, 1) > 0;) continue;
  return 0;
}

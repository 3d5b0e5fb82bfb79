// The condition variables of programs that were linked before glibc 2.3.2, which have another layout, work.
#include <pthread.h>
#include <string.h>

#include "../common/check.h"
#include "../common/heap.h"
#include "../common/turns.h"

__asm__(".symver pthread_cond_init, pthread_cond_init@GLIBC_2.2.5");
__asm__(".symver pthread_cond_destroy, pthread_cond_destroy@GLIBC_2.2.5");
__asm__(".symver pthread_cond_wait, pthread_cond_wait@GLIBC_2.2.5");
__asm__(".symver pthread_cond_timedwait, pthread_cond_timedwait@GLIBC_2.2.5");
__asm__(".symver pthread_cond_signal, pthread_cond_signal@GLIBC_2.2.5");
__asm__(".symver pthread_cond_broadcast, pthread_cond_broadcast@GLIBC_2.2.5");

int main(void) {
  CHECK_EQ(play_game(), kPlayers * kTurns);

  // The old object is one pointer long. What follows it belongs to the program.
  char* object = memset(allocate(sizeof(pthread_cond_t)), 'x', sizeof(pthread_cond_t));
  CHECK_OK(pthread_cond_init((pthread_cond_t*)object, NULL));
  CHECK_OK(pthread_cond_signal((pthread_cond_t*)object));
  CHECK_OK(pthread_cond_destroy((pthread_cond_t*)object));
  CHECK(all_bytes_are(object + sizeof(void*), sizeof(pthread_cond_t) - sizeof(void*), 'x'));
}

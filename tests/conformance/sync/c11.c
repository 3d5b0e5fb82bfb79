// C11 threads, mutexes, conditions and call_once work in malloc'ed memory, on malloc'ed data.
#include <threads.h>

#include "../common/check.h"
#include "../common/heap.h"
#include "../common/threading.h"

enum { kThreads = 3, kTurns = 100 };

struct game {
  once_flag once;
  mtx_t mutex;
  cnd_t changed;
  int first_turn;
  int turn;
};
static struct game* game;

static void set_up(void) {
  game->first_turn += 3 * kThreads;
  game->turn = game->first_turn;
}

static int play(void* player) {
  call_once(&game->once, set_up);
  CHECK_EQ(game->first_turn, 3 * kThreads);
  for (int i = 0; i < kTurns; i++) {
    struct timespec limit = from_now(CLOCK_REALTIME, 100000);
    if (i % 3 != 0 || mtx_trylock(&game->mutex) != thrd_success) {
      CHECK_EQ(i % 2 == 0 ? mtx_lock(&game->mutex) : mtx_timedlock(&game->mutex, &limit), thrd_success);
    }
    while (game->turn % kThreads != (long)player) {
      CHECK_EQ(i % 2 == 0 ? cnd_wait(&game->changed, &game->mutex)
                          : cnd_timedwait(&game->changed, &game->mutex, &limit),
               thrd_success);
    }
    game->turn++;
    CHECK_EQ(cnd_broadcast(&game->changed), thrd_success);
    CHECK_EQ(mtx_unlock(&game->mutex), thrd_success);
  }
  if (player == NULL) thrd_exit(0);
  return (int)(long)player;
}

int main(void) {
  game = allocate(sizeof *game);
  game->once = (once_flag)ONCE_FLAG_INIT;
  CHECK_EQ(mtx_init(&game->mutex, mtx_timed), thrd_success);
  CHECK_EQ(cnd_init(&game->changed), thrd_success);
  thrd_t threads[kThreads];
  for (long i = 0; i < kThreads; i++) CHECK_EQ(thrd_create(&threads[i], play, (void*)i), thrd_success);
  for (int i = 0; i < kThreads; i++) {
    int result;
    CHECK_EQ(thrd_join(threads[i], &result), thrd_success);
    CHECK_EQ(result, i);
  }
  CHECK_EQ(game->turn - game->first_turn, kThreads * kTurns);
  cnd_destroy(&game->changed);
  mtx_destroy(&game->mutex);
}

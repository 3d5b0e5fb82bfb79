// Threads take strict turns through a malloc'ed mutex and condition variable.
#pragma once

#include <pthread.h>

#include "check.h"
#include "heap.h"
#include "threading.h"

enum { kPlayers = 3, kTurns = 100 };

struct game {
  pthread_mutex_t mutex;
  pthread_cond_t changed;
  long turn;
};

static struct game* game;

static inline void* play(void* player) {
  for (int i = 0; i < kTurns; i++) {
    CHECK_OK(pthread_mutex_lock(&game->mutex));
    while (game->turn % kPlayers != (long)player) {
      struct timespec limit = from_now(CLOCK_REALTIME, 100000);
      CHECK_OK(i % 2 == 0 ? pthread_cond_wait(&game->changed, &game->mutex)
                          : pthread_cond_timedwait(&game->changed, &game->mutex, &limit));
    }
    game->turn++;
    CHECK_OK(pthread_cond_broadcast(&game->changed));
    CHECK_OK(pthread_mutex_unlock(&game->mutex));
  }
  return NULL;
}

// Returns the number of turns taken.
static inline long play_game(void) {
  game = allocate(sizeof *game);
  CHECK_OK(pthread_mutex_init(&game->mutex, NULL));
  CHECK_OK(pthread_cond_init(&game->changed, NULL));
  run_in_threads(kPlayers, play);
  CHECK_OK(pthread_cond_destroy(&game->changed));
  return game->turn;
}

// Threads take strict turns through a malloc'ed condition variable.

#include "../common/check.h"
#include "../common/turns.h"

int main(void) { CHECK_EQ(play_game(), kPlayers * kTurns); }

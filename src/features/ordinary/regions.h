// Which threads are in regions, and finding an instant at which none is.
#pragma once

#include "features/ordinary/ordinary.h"

namespace nv::ordinary {

// A lock that some thread holds, or its nvbegin().
struct Hold {
  const void* lock;
  Address holder;  // See own_identity(). 0 if that thread has gone, and its region can never end.
  pid_t thread;
  Duration since;
};

void start_regions();

// Holds new regions back until the open ones have ended, for a few seconds at most. Either way it returns
// with the turn. The caller must be in no region, and hold signals. Callers take turns.
bool begin_turn_between_regions();

// The rest needs the turn.
bool is_any_region_open();
// Null if there is none.
const Hold* oldest_hold();
// Adds what keeps a region open.
void describe_open_region(os::Text& text);
uint64_t count_ended_regions();
// In a forked child, which has lost the other threads.
void abandon_other_regions();

}  // namespace nv::ordinary

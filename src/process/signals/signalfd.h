// signalfd, as an eventfd that is readable while one of its signals is pending. A real one would see only the
// real signals of the process that reads it.
#pragma once

#include <atomic>

#include "os/state.h"

namespace nv::process {

NV_EXTERN std::atomic<int> signalfd_count;

// With the signal lock held, after any change to what is pending.
void update_signalfds();
// `copy` has just been made a duplicate of `original`.
void note_duplicate(int original, int copy);
// The program is closing or overwriting descriptors in this range.
void forget_signalfds(unsigned first, unsigned last);
// When the runtime wakes: replaces the real ones that the program has made.
void adopt_signalfds();
// In a forked child: puts real ones in their place.
void make_signalfds_real();

}  // namespace nv::process

// An arena that lies in one block of the heap or of another arena.
#pragma once

#include "heap/arena.h"

namespace nv::heap {

constexpr size_t kNestedArenaSize = kGiB;
// Blocks are aligned to a span only, so such a one has this much to spare.
constexpr size_t kNestedBlockSize = kNestedArenaSize + 192 * kKiB;

inline Arena nested_arena(Address block) {
  return Arena(ByteRange::sized(align_up(block, 256 * kKiB), kNestedArenaSize));
}

}  // namespace nv::heap

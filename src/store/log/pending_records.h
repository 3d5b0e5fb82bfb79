// Setting aside the records that wait for open regions, so that the log can move on.
#pragma once

#include "store/log/replay.h"

namespace nv::store {

// Makes records that stand for the pending ones: applied after all that count, they give what applying
// everything in order would have. Each lists only regions that are still open, and lacks the bytes that later
// records are certain to overwrite. So their size follows the memory that waits, and not how long it has
// waited.
//
// Returns a part of `buffer`, or nothing if they take more than `limit` bytes.
std::optional<std::span<const std::byte>> condense_pending(const Replay& replay, size_t limit,
                                                           os::Array<std::byte>& buffer);

}  // namespace nv::store

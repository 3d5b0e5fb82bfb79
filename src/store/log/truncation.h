// What a truncation, or the end of a recovery, does. It follows from the superblock and the log alone, so
// after an interruption the writer does the same again, and a reader knows which pages may be torn.
#pragma once

#include "store/log/replay.h"

namespace nv::store {

class Truncation {
 public:
  // `records` are the pending ones, and the log's up to the superblock's durable point. With an idle
  // superblock, nothing is under way.
  Truncation(const Superblock& superblock, RecordSpan records);

  const Replay& replay() const { return replay_; }
  // What must be in the next superblock's file of pending records, if that changes.
  std::span<const std::byte> newly_pending() const { return pending_; }
  const Superblock& next_superblock() const { return next_; }

 private:
  void truncate(RecordSpan records);

  Replay replay_;
  Superblock next_;
  os::ScopedArray<std::byte> buffer_;
  std::span<const std::byte> pending_;
};

// pending_records.cpp: setting aside the records that wait for open regions, so that the log can move on.

// Makes records that stand for the pending ones: applied after all that count, they give what applying
// everything in order would have. Each lists only regions that are still open, and lacks the bytes that later
// records are certain to overwrite. So their size follows the memory that waits, and not how long it has
// waited.
//
// Returns a part of `buffer`, or nothing if they take more than `limit` bytes.
std::optional<std::span<const std::byte>> condense_pending(const Replay& replay, size_t limit,
                                                           os::Array<std::byte>& buffer);

}  // namespace nv::store

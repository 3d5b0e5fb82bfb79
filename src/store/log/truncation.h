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

}  // namespace nv::store

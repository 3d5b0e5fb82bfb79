// A reader's state of a store: one that stays as it is, until the reader moves on to the newest.
#pragma once

#include "store/replica/pairing.h"
#include "store/snapshot.h"

namespace nv::store {

// Callers take turns, in one process. Its hold ends with the last process that has its descriptors.
class Follower {
 public:
  // The place's strings must outlive this object. The options are for Snapshot::hold().
  bool open(const Place& place, const HoldOptions& options, Error& error);
  // The reference lasts until the next refresh().
  const Snapshot& state() const { return *states_[current_]; }

  // Moves to the newest state, even from a named one, and adds the pages that may differ. Between truncations
  // it reads only the log's new records. If it fails, the state stays.
  bool refresh(PageRuns& changed, Error& error);

  // Also gives back the disk space that only this reader held.
  void close();

 private:
  bool hold(size_t index, const char* name, Error& error);

  Place place_;
  pid_t pid_ = 0;
  std::array<std::optional<Snapshot>, 2> states_;
  size_t current_ = 0;
};

}  // namespace nv::store

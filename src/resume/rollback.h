// Using the undo log: to make an epoch's changes durable, or to take them back.
#pragma once

#include <string_view>

#include "os/hash_map.h"

namespace nv::resume {

// Before the snapshot that ended the epoch is committed. Returns false, having said why, if it cannot.
bool sync_changes(uint64_t epoch);
// Once it has been.
void retire_changes(uint64_t epoch);

// What the job did to files after a snapshot.
class LaterChanges {
 public:
  enum Kind : uint8_t { kNone, kContents, kName };

  explicit LaterChanges(uint64_t epoch);

  // For a portable path. The name of a directory counts for all that is in it.
  Kind of(std::string_view path) const;
  bool has_spawned() const { return has_spawned_; }

 private:
  os::HashMap<Kind> kinds_;
  bool has_spawned_ = false;
};

// Takes the files back to that snapshot, and empties the logs. It can be interrupted, and run again.
void roll_back(uint64_t epoch);

}  // namespace nv::resume

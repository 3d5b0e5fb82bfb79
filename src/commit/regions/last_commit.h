// The last commit, as the program exits or is replaced: keeping every region that it has finished.
#pragma once

#include <optional>

#include "commit/state.h"

namespace nv::commit {

struct LastCommit {
  // The calling thread is in a region that may have written, and that is left open.
  bool cuts_region_short = false;
  // 0 if all finished work will be recovered. Otherwise -EBUSY or the log's error, and `cause` says why.
  long error = 0;
  os::Text cause;

  bool is_clean() const { return !cuts_region_short && error == 0; }
  // Makes the log durable, or notes why it cannot.
  void sync();
  void note_failure(long log_error);
};

// Waits a few seconds at most for the open regions that are in the way. It returns with the world stopped, so
// that nothing more is finished. Unless the result is clean, what can be kept is durable.
LastCommit make_last_commit(std::optional<process::WorldStop>& stop);

}  // namespace nv::commit

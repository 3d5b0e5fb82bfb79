// Showing how far a long stop or restore has come.
#pragma once

#include "os/clock.h"
#include "os/pinned.h"

namespace nv::resume {

// One line that rewrites itself, and is erased in the end. It appears after a second, and only while standard
// error is still the terminal that the launcher gave.
class ProgressLine : os::Pinned {
 public:
  // As in "stopping".
  explicit ProgressLine(const char* activity) : activity_(activity) {}
  ~ProgressLine();

  // Both count bytes. It costs a look at the clock, except a few times a second.
  void show(size_t done, size_t total);

 private:
  const char* activity_;
  Duration due_at_ = os::now() + 1s;
  bool is_shown_ = false;
};

}  // namespace nv::resume

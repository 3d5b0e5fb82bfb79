// Reading memory as it was at one instant, while other threads go on writing it outside regions.
//
// Stopping them would take signals or faults, at which a debugger stops. So the process is forked, and the
// copy sends what has changed through a pipe. No debugger, and no wait() of the program's, hears of it.
#pragma once

#include "features/ordinary/pages.h"
#include "os/files/file.h"

namespace nv::ordinary {

class ProcessCopy : os::Pinned {
 public:
  ProcessCopy() = default;
  ~ProcessCopy();

  // Needs the turn. Returns 0 or an error.
  long make();
  // Visits each group that had changed. It ends the program if one had a stray write, or the copy has been
  // killed.
  void receive(void (*visit)(const Group& group, Group::Pages pages));

 private:
  void read(void* to, size_t size) const;

  os::File pipe_;
  long pid_ = 0;
};

}  // namespace nv::ordinary

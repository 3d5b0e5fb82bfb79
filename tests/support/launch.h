// The code between fork and exec. Tests use Command instead.
//
// Each program runs under a reaper, which adopts whatever the program orphans, and exits when it
// has no child left. So the program's processes are exactly the reaper's descendants, however they detach.
#pragma once

#include <linux/filter.h>

#include <string>
#include <vector>

#include "support/descriptor.h"

namespace nvtest {

struct LaunchPlan {
  std::vector<std::string> arguments;
  std::vector<std::string> environment;
  std::string directory;
  int streams[3] = {-1, -1, -1};
  bool drop_root = false;
  const std::vector<sock_filter>* filter = nullptr;
};

struct Launched {
  pid_t reaper = 0;
  pid_t program = 0;
  Descriptor status;  // Yields the program's wait status, as an int, when it ends.
};

// Returns once the program has been executed. Throws if it could not be.
Launched launch(LaunchPlan plan);

}  // namespace nvtest

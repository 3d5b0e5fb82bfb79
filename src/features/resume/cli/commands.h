// nvthreads commit and nvthreads status, and how they look at a job from outside.
#pragma once

#include "cli/cli.h"
#include "features/resume/status_record.h"

namespace nv::resume {

int commit_command(cli::Arguments arguments);
int status_command(cli::Arguments arguments);

struct Sighting {
  enum State : uint8_t { kGone, kStopped, kStarting, kRunning };

  // Throws if the store's locks cannot be examined.
  explicit Sighting(const std::string& store);

  State state;
  // It was read after the locks, so it has all that a run which has ended had to say.
  std::optional<StatusFile> status;
};

// Returns the exit status.
int complain_of_no_job(const std::string& store);

}  // namespace nv::resume

// What a job has of the kernel's beside its threads, its memory and its descriptors.
#pragma once

#include <sys/resource.h>

#include "resume/description.h"
#include "resume/job.h"
#include "resume/machine.h"

namespace nv::resume {

// That of the job's first run.
NV_EXTERN Machine first_machine;

// For each of a launcher's gifts, whether it is the very file that the job had.
using Continued = std::array<bool, std::tuple_size_v<Gifts>>;

class Environment {
 public:
  // Writes Section::kEnvironment.
  static void describe(Description& description);
  explicit Environment(const os::File& memory);

  // Refuses to go on unless this CPU, and what the launcher has given, can take the place of what the job
  // had.
  Continued check(const Gifts& former, Gifts& gifts) const;
  // Cuts the files that are continued back to their sizes at the commit.
  void restore_gifts(const Gifts& former, const Gifts& gifts, const Continued& is_continued) const;
  // The directory, the umask, and the limits that the job has set itself.
  void restore_process() const;

 private:
  struct Facts {
    Machine machine;
    std::array<off_t, std::tuple_size_v<Gifts>> given_sizes;
    uint32_t changed_limits;
    std::array<rlimit, RLIM_NLIMITS> limits;
    long umask;
  };

  Facts facts_{};
  os::Text directory_;
};

}  // namespace nv::resume

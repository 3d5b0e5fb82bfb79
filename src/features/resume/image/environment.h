// What a job has of the kernel's beside its threads, its memory and its descriptors.
#pragma once

#include <sys/resource.h>

#include "features/resume/identity/inputs.h"
#include "features/resume/image/manifest.h"
#include "features/resume/job.h"

namespace nv::resume {

// The CPU that the job began on. Its libraries chose their code for that one, and its signal frames have that
// one's layout. Nothing tells which instructions a job uses, so the next CPU must have them all.
NV_EXTERN arch::CpuFeatures first_cpu;

// What becomes of each descriptor that a launcher has given.
enum class Continuation : uint8_t {
  kNew,       // It is not the file that the job had.
  kAtOffset,  // It is, and goes to the offset that it had.
  kAtEnd,     // It was at its end, where others may have written since.
};
using Continued = std::array<Continuation, std::tuple_size_v<InheritedDescriptors>>;

class Environment {
 public:
  // Writes Section::kEnvironment.
  static void describe(Description& description);
  explicit Environment(const os::File& memory);

  // Refuses to go on unless this CPU, and what the launcher has given, can take the place of what the job
  // had. Tells the rollback which files are no longer the job's.
  Continued check(const InheritedDescriptors& former, InheritedDescriptors& inherited,
                  Rollback& rollback) const;
  // The directory, the umask, and the limits that the job has set itself.
  void restore_process() const;
  // What the program has asked of prctl, in the process that has been resumed.
  static void restore_controls();

 private:
  struct GivenFile {
    bool is_there;  // One that has been moved away is no longer there to be continued.
    off_t size;
    Duration modified;
    Output output;
  };
  struct Facts {
    arch::CpuFeatures cpu;
    std::array<GivenFile, std::tuple_size_v<InheritedDescriptors>> given_files;
    uint32_t changed_limits;
    std::array<rlimit, RLIM_NLIMITS> limits;
    long umask;
    long is_dumpable;
    int is_subreaper;
  };

  Facts facts_{};
  os::Text directory_;
};

}  // namespace nv::resume

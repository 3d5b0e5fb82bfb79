// What a job has made in the temporary folders of its node, which the next node lacks. It is saved with the
// memory, as far as it fits.
#pragma once

#include "features/resume/image/manifest.h"
#include "features/resume/rollback/rollback.h"

namespace nv::resume {

// At the job's start: fills in `job.temporary_folders`.
void find_temporary_folders();

class CarriedFiles {
 public:
  // While the job is paused. The files get the keys that follow those of the description's.
  void describe(const Description& description);
  void save(Saver& saver) const;

 private:
  struct Walk;

  size_t first_number_ = 0;
  os::ScopedArray<char> paths_;  // Each ends with a zero.
};

// Those that this node lacks, or has from an earlier visit, have no changes to be taken back.
void spare_absent_temporaries(const os::File& memory, Rollback& rollback);
// After the rollback, puts them there as they were at the commit.
void restore_temporaries(Pages& pages, const os::File& memory, const Rollback& rollback);
// In the emptied undo log: their originals, on another node, have not been taken back.
void note_replaced_temporaries(const os::File& memory);

}  // namespace nv::resume

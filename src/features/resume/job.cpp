#include "features/resume/job.h"

#include "features/resume/rollback/rehearsal.h"

namespace nv::resume {

// A resume brings both up to date from its Handover.
NV_SHARED_STATE(Job, job, /*fork=*/os::kKept, /*resume=*/&Job::begin_run);
NV_SHARED_STATE(config::Settings*, settings, /*fork=*/os::kKept, /*resume=*/os::kKept);

void refuse_with(const os::Text& reason) {
  Rehearsal::remove_copies();
  os::fatal("cannot resume the job in ", settings->store, ": ", reason, "; --fresh would start it again");
}

}  // namespace nv::resume

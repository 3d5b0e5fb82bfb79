#include "api/job.h"

namespace nv::api {

void plan_job(config::Settings& settings, const Program& program) {
  if (!settings.resume) {
    if (!settings.output.empty()) os::fatal("NVTHREADS_OUTPUT needs NVTHREADS_RESUME=1");
    return;
  }
  const std::pair<bool, const char*> conflicts[] = {
      {settings.pages == config::Pages::kPrivate,
       "NVTHREADS_PAGES=private: a commit does not wait for locks"},
      {settings.sync == config::Sync::kUnlock, "NVTHREADS_SYNC=unlock: a commit does not wait for locks"},
      {!settings.files.empty(), "NVTHREADS_FILES: a job's files are rolled back to its last commit already"},
      {!settings.simulation.empty(), "nvthreads crashtest: a job's files are not on the simulated medium"},
      {settings.views != config::Views::kOff || program.uses_views, "memory views"},
      {program.is_checked, "the checked build"},
      {program.uses_api || settings.persist == config::Persist::kNamed,
       "named memory, spaces or pools: a finished job's store is removed"},
  };
  for (const auto& [is_asked, what] : conflicts) {
    if (is_asked) os::fatal("NVTHREADS_RESUME cannot be combined with ", what);
  }
  settings.persist = config::Persist::kNone;
}

}  // namespace nv::api

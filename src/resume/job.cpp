#include "resume/job.h"

#include "resume/paths.h"

namespace nv::resume {

constinit Job job{};
constinit config::Settings* settings = nullptr;

void report_obstacle(const os::Text& what) {
  static constinit std::atomic<uint64_t> reported[32] = {};
  const uint64_t sum = sum_of(what.view());
  for (std::atomic<uint64_t>& entry : reported) {
    uint64_t found = 0;
    if (entry.compare_exchange_strong(found, sum) && !job.is_blocked)
      os::warn(what, " cannot be resumed, so the job is not committed while that lasts");
    if (found == 0 || found == sum) return;
  }
}

void block(const os::Text& what) {
  if (!job.is_blocked.exchange(true))
    os::warn(what, ", so the job is committed no more, and another run would start from before this");
}

void refuse_with(const os::Text& reason) {
  os::fatal("cannot resume the job in ", settings->store, ": ", reason, "; --fresh would start it again");
}

}  // namespace nv::resume

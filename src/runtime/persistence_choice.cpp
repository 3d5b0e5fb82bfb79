#include "runtime/persistence_choice.h"

#include "commit/private/private_policy.h"
#include "commit/shared/shared_policy.h"
#include "commit/tracked/tracked_policy.h"
#include "os/text.h"

namespace nv::runtime {

using config::Persist;

const commit::PagePolicy* choose_policy(const Plan& plan) {
  if (plan.persist() == Persist::kNone) return &commit::kNoPolicy;
  switch (plan.settings.pages) {
    case config::Pages::kTracked: return &commit::kTrackedPolicy;
    case config::Pages::kPrivate:
      if (plan.has_names() && plan.program.uses_tbb) {
        os::fatal(
            "NVTHREADS_PAGES=private cannot work, because the program uses TBB, whose threads would read "
            "stale "
            "persistent data: use NVTHREADS_PAGES=tracked");
      }
      return &commit::kPrivatePolicy;
    case config::Pages::kShared: return &commit::kSharedPolicy;
    case config::Pages::kAuto: break;
  }
  // Nobody reads a heap again, so logging each release would only cost time.
  if (plan.persist() != Persist::kNamed || plan.needs_shared_pages) return &commit::kSharedPolicy;
  return &commit::kTrackedPolicy;
}

}  // namespace nv::runtime

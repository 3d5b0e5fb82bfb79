#include "runtime/persistence_choice.h"

#include "commit/private/private_policy.h"
#include "commit/shared/shared_policy.h"
#include "commit/tracked/tracked_policy.h"
#include "os/loading/loader.h"
#include "os/text.h"

namespace nv::runtime {

using config::Persist;

namespace {

[[noreturn]] void refuse_tbb() {
  os::fatal("NVTHREADS_PAGES=private cannot work, because the program uses TBB, whose threads would read ",
            "stale persistent data: use NVTHREADS_PAGES=tracked");
}

}  // namespace

const commit::PagePolicy* choose_policy(const Plan& plan) {
  if (plan.persist() == Persist::kNone) return &commit::kNoPolicy;
  if (plan.policy != nullptr) return plan.policy;
  switch (plan.settings.pages) {
    case config::Pages::kTracked: return &commit::kTrackedPolicy;
    case config::Pages::kPrivate:
      if (plan.has_names() && plan.program.uses_tbb) refuse_tbb();
      return &commit::kPrivatePolicy;
    case config::Pages::kShared: return &commit::kSharedPolicy;
    case config::Pages::kAuto: break;
  }
  // Nobody reads a heap again, so logging each release would only cost time.
  if (plan.persist() != Persist::kNamed || plan.needs_shared_pages) return &commit::kSharedPolicy;
  return &commit::kTrackedPolicy;
}

// The library may have come by dlopen, long after the start.
void note_thread_function(Address function) {
  if (!commit::layer.options.has_names || commit::layer.options.has_unseen_workers) return;
  const std::optional<os::Module> module = os::module_containing(function);
  if (!module || !(is_tbb(module->path) || is_openmp(module->path))) return;
  if (is_tbb(module->path) && commit::planned_policy().has_private_views) refuse_tbb();
  commit::layer.options.has_unseen_workers = true;
}

}  // namespace nv::runtime

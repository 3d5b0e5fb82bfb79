#include "runtime/persistence_choice.h"

#include "commit/private/private_policy.h"
#include "commit/shared/shared_policy.h"

namespace nv::runtime {

using config::Persist;

const commit::PagePolicy* choose_policy(const Plan& plan) {
  if (plan.persist() == Persist::kNone) return &commit::kNoPolicy;
  switch (plan.settings.pages) {
    case config::Pages::kPrivate: return &commit::kPrivatePolicy;
    case config::Pages::kShared: return &commit::kSharedPolicy;
    case config::Pages::kAuto: break;
  }
  // Nothing tells whether a program that knows nothing of us synchronises through its heap with atomics.
  if (plan.persist() != Persist::kNamed || plan.program.uses_openmp || plan.needs_shared_pages)
    return &commit::kSharedPolicy;
  return &commit::kPrivatePolicy;
}

}  // namespace nv::runtime

#include "runtime/persistence_choice.h"

#include "commit/private/private_policy.h"
#include "commit/shared/shared_policy.h"
#include "os/text.h"

namespace nv::runtime {

using config::Persist;

Persist choose_what_persists(const Plan& plan) {
  if (plan.keeps_all_memory) return Persist::kNone;
  if (plan.settings.persist == Persist::kHeap && plan.program.has_other_allocator) {
    os::fatal(
        "NVTHREADS_PERSIST=heap cannot work, because the program uses another malloc than the C library's");
  }
  if (plan.settings.persist) return *plan.settings.persist;
  if (plan.program.uses_api || plan.needs_store) return Persist::kNamed;
  return plan.why_nothing_persists != nullptr ? Persist::kNone : Persist::kHeap;
}

const commit::PagePolicy* choose_policy(const Plan& plan) {
  if (plan.persist == Persist::kNone) return &commit::kNoPolicy;
  switch (plan.settings.pages) {
    case config::Pages::kPrivate: return &commit::kPrivatePolicy;
    case config::Pages::kShared: return &commit::kSharedPolicy;
    case config::Pages::kAuto: break;
  }
  // Nothing tells whether a program that knows nothing of us synchronises through its heap with atomics.
  if (plan.persist != Persist::kNamed || plan.program.uses_openmp || plan.needs_shared_pages)
    return &commit::kSharedPolicy;
  return &commit::kPrivatePolicy;
}

}  // namespace nv::runtime

#include "runtime/persistence_choice.h"

#include "os/text.h"

namespace nv::runtime {

using commit::Policy;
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

// Nothing tells whether a program that knows nothing of us synchronises through its heap with atomics.
Policy choose_policy(const Plan& plan) {
  if (plan.persist == Persist::kNone) return Policy::kNone;
  if (plan.settings.pages != config::Pages::kAuto)
    return plan.settings.pages == config::Pages::kPrivate ? Policy::kPrivate : Policy::kShared;
  const bool needs_shared = plan.program.uses_openmp || plan.needs_shared_pages;
  return plan.persist == Persist::kNamed && !needs_shared ? Policy::kPrivate : Policy::kShared;
}

}  // namespace nv::runtime

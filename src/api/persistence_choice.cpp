#include "api/persistence_choice.h"

#include "os/text.h"

namespace nv::api {

using commit::Policy;
using config::Persist;

Persist choose_what_persists(const config::Settings& settings, const Program& program) {
  if (settings.persist == Persist::kHeap && program.has_other_allocator) {
    os::fatal(
        "NVTHREADS_PERSIST=heap cannot work, because the program uses another malloc than the C library's");
  }
  const bool has_automatic_views = settings.views != config::Views::kOff;
  if (has_automatic_views && program.has_other_allocator)
    os::fatal("NVTHREADS_VIEWS cannot work, because the program uses another malloc than the C library's");
  if (has_automatic_views && settings.persist == Persist::kHeap)
    os::fatal(
        "NVTHREADS_VIEWS cannot be combined with NVTHREADS_PERSIST=heap: a thread's private heap is "
        "volatile");
  if (settings.persist) return *settings.persist;
  if (program.uses_api || !settings.files.empty()) return Persist::kNamed;
  return program.has_other_allocator || program.uses_views || has_automatic_views ? Persist::kNone
                                                                                  : Persist::kHeap;
}

// Nothing tells whether a program that knows nothing of us synchronises through its heap with atomics.
Policy choose_policy(const config::Settings& settings, const Program& program) {
  if (settings.persist == Persist::kNone) return Policy::kNone;
  if (settings.pages != config::Pages::kAuto) {
    return settings.pages == config::Pages::kPrivate ? Policy::kPrivate : Policy::kShared;
  }
  const bool needs_shared =
      program.uses_openmp || program.seals_views || (!settings.files.empty() && !program.uses_api);
  return settings.persist == Persist::kNamed && !needs_shared ? Policy::kPrivate : Policy::kShared;
}

}  // namespace nv::api

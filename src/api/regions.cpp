// The API's functions that make, undo and sync regions.
#include "commit/regions/regions.h"

#include "api/entry.h"
#include "commit/regions/ignored_locks.h"
#include "commit/regions/lock_proxies.h"
#include "commit/substitute.h"
#include "heap/journal.h"
#include "process/life/unwinding.h"
#include "runtime/feature.h"

using namespace nv;  // NOLINT(google-build-using-namespace): this file's own names are all global

namespace {

// Null if savepoints are kept.
const char* why_nothing_can_be_undone() {
  if (commit::substitute != nullptr) return commit::substitute->why_nothing_can_be_undone();
  if (!commit::planned_policy().can_abort) return "that needs tracked or private pages";
  // Volatile memory, the C++ runtime's included, points into such a heap.
  return runtime::state.heap_persists ? "all of the heap persists" : nullptr;
}

void end(const char* function) {
  if (heap::journal.depth() != 0) process::in_runtime([] { heap::journal.pop(); });
  if (!commit::end_region()) os::fatal(function, " was called without a matching nvbegin()");
}

}  // namespace

int nvsync() {
  runtime::start();
  if (runtime::state.plan.sync != nullptr) return api::status_of(runtime::state.plan.sync());
  return api::status_of(runtime::own_store() ? commit::sync_thread() : -EPERM);
}

void nvbegin() {
  runtime::start();
  commit::begin_region();
  if (why_nothing_can_be_undone() != nullptr) return;
  // A forked child must be told that it has not inherited the journal.
  runtime::need_threads();
  process::in_runtime([] { heap::journal.push(); });
}

void nvend() { end("nvend()"); }

void nvabort() {
  const char* obstacle = why_nothing_can_be_undone();
  for (runtime::Feature* feature : runtime::features()) {
    if (obstacle == nullptr) obstacle = feature->why_region_stays();
  }
  if (obstacle == nullptr && heap::journal.depth() != 0)
    process::in_runtime([&] { obstacle = heap::journal.roll_back(); });
  for (runtime::Feature* feature : runtime::features()) {
    if (obstacle == nullptr) feature->region_undone();
  }
  if (obstacle != nullptr && commit::is_caller_in_region()) {
    os::fatal("nvabort() cannot undo the region in memory, because ", obstacle,
              ". The program ends here, and the store keeps the state from before the region");
  }
  end("nvabort()");
}

bool nvunwinding() {
  runtime::start();
  return process::is_unwinding();
}

void nvwrite(void* dest, const void* source, size_t size) { commit::write(dest, source, size); }

void nvignore(const void* lock) {
  process::in_runtime([&] {
    if (!commit::ignore_lock(commit::identity_of(lock))) os::fatal("nvignore() was given too many locks");
  });
}

extern "C" [[gnu::visibility("default")]] void nvcheckpoint() {
  commit::apply_credits();
  commit::is_caller_in_region() ? commit::sync_at_region_end() : void(nvsync());
}

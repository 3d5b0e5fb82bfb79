// The API's functions that make, undo and sync regions.
#include "commit/regions/regions.h"

#include "api/entry.h"
#include "commit/regions/ignored_locks.h"
#include "commit/regions/lock_proxies.h"
#include "features/files/files.h"
#include "features/spaces/spaces.h"
#include "heap/journal.h"
#include "process/life/unwinding.h"
#include "process/memory/address_space.h"

using namespace nv;  // NOLINT(google-build-using-namespace): this file's own names are all global

namespace {

// Null if savepoints are kept.
const char* why_nothing_can_be_undone() {
  if (commit::planned_policy() != commit::Policy::kPrivate) return "that needs private pages";
  // Volatile memory, the C++ runtime's included, points into such a heap.
  return api::heap_persists ? "all of the heap persists" : nullptr;
}

void end(const char* function) {
  if (heap::journal.depth() != 0) process::in_runtime([] { heap::journal.pop(); });
  if (!commit::end_region()) os::fatal(function, " was called without a matching nvbegin()");
}

}  // namespace

int nvsync() { return api::status_of(api::own_store() ? commit::sync_thread() : -EPERM); }

void nvbegin() {
  api::start();
  commit::begin_region();
  if (why_nothing_can_be_undone() != nullptr) return;
  // A forked child must be told that it has not inherited the journal.
  api::need_threads();
  process::in_runtime([] { heap::journal.push(); });
}

void nvend() { end("nvend()"); }

void nvabort() {
  const char* obstacle = why_nothing_can_be_undone();
  if (obstacle == nullptr && !files::can_undo_region()) obstacle = "it has mapped, renamed or removed a file";
  if (obstacle == nullptr && heap::journal.depth() != 0)
    process::in_runtime([&] { obstacle = heap::journal.roll_back(); });
  if (obstacle == nullptr && process::segment_zone_in_use) process::in_runtime(spaces::follow_roll_back);
  if (obstacle != nullptr && commit::in_region()) {
    os::fatal("nvabort() cannot undo the region in memory, because ", obstacle,
              ". The program ends here, and the store keeps the state from before the region");
  }
  end("nvabort()");
}

bool nvunwinding() {
  api::start();
  return process::is_unwinding();
}

void nvwrite(void* dest, const void* source, size_t size) { commit::write(dest, source, size); }

void nvignore(const void* lock) {
  const process::RuntimeScope scope;
  if (!commit::ignore_lock(commit::identity_of(lock))) os::fatal("nvignore() was given too many locks");
}

extern "C" [[gnu::visibility("default")]] void nvcheckpoint() {
  commit::apply_credits();
  commit::in_region() ? commit::sync_at_region_end() : void(nvsync());
}

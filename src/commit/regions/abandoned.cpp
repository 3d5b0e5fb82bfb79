#include "commit/regions/abandoned.h"

#include "commit/regions/ignored_locks.h"
#include "commit/regions/regions.h"
#include "commit/regions/watch.h"
#include "process/life/robust_list.h"

namespace nv::commit {

NV_SHARED_STATE(AbandonedUpdates, abandoned, /*fork=*/&AbandonedUpdates::forget, /*resume=*/os::kKept);

namespace {

void await_repair_of(Address mutex) {
  if (std::ranges::count(abandoned.unrepaired(), mutex) != 0) return;
  if (abandoned.count == abandoned.mutexes.size())
    os::fatal("more than ", abandoned.mutexes.size(),
              " robust mutexes guard updates that dead threads left half done");
  abandoned.mutexes[abandoned.count++] = mutex;
}

}  // namespace

bool abandon_update() {
  const os::Locked locked(abandoned.lock);
  bool holds_any = false;
  process::for_each_robust_mutex([&](Address mutex) {
    if (is_ignored(at(mutex))) return;
    await_repair_of(mutex);
    holds_any = true;
  });
  if (!holds_any) return false;
  if (!has_abandoned_update()) {
    abandoned.first = {};
    describe_region_of(*self.thread, abandoned.first);
    abandoned.since = os::now();
  }
  page_policy->abandon_region();
  return true;
}

void take_over_update(const void* mutex) {
  process::in_runtime([&] {
    const os::Locked locked(abandoned.lock);
    const std::span mutexes = abandoned.unrepaired();
    const auto found = std::ranges::find(mutexes, address_of(mutex));
    if (found == mutexes.end()) return;
    *found = mutexes.back();
    --abandoned.count;
    page_policy->join_abandoned_region(abandoned.count == 0);
    if (abandoned.count == 0) abandoned.since = 0ns;
  });
}

void describe_abandoned_update(os::Text& text) {
  const os::Locked locked(abandoned.lock);
  text.add(abandoned.first, ", and has died in the middle of an update that nobody has repaired");
}

}  // namespace nv::commit

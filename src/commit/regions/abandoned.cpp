#include "commit/regions/abandoned.h"

#include "commit/regions/ignored_locks.h"
#include "commit/regions/regions.h"
#include "commit/regions/watch.h"
#include "process/life/robust_list.h"

namespace nv::commit {

constinit std::atomic<Duration> abandoned_since{};

namespace {

// It comes before the log's lock.
constinit os::Lock abandoned_lock;
constinit std::array<Address, 65536> unrepaired{};
constinit size_t unrepaired_count = 0;
constinit os::Text first_abandoned;

std::span<Address> unrepaired_mutexes() { return std::span(unrepaired).first(unrepaired_count); }

void await_repair_of(Address mutex) {
  if (std::ranges::count(unrepaired_mutexes(), mutex) != 0) return;
  if (unrepaired_count == unrepaired.size())
    os::fatal("more than ", unrepaired.size(),
              " robust mutexes guard updates that dead threads left half done");
  unrepaired[unrepaired_count++] = mutex;
}

}  // namespace

bool abandon_update() {
  const os::Locked locked(abandoned_lock);
  bool holds_any = false;
  process::for_each_robust_mutex([&](Address mutex) {
    if (is_ignored(at(mutex))) return;
    await_repair_of(mutex);
    holds_any = true;
  });
  if (!holds_any) return false;
  if (!has_abandoned_update()) {
    first_abandoned = {};
    describe_region_of(*self.thread, first_abandoned);
    abandoned_since = os::now();
  }
  page_policy->abandon_region();
  return true;
}

void take_over_update(const void* mutex) {
  process::in_runtime([&] {
    const os::Locked locked(abandoned_lock);
    const std::span mutexes = unrepaired_mutexes();
    const auto found = std::ranges::find(mutexes, address_of(mutex));
    if (found == mutexes.end()) return;
    *found = mutexes.back();
    --unrepaired_count;
    page_policy->join_abandoned_region(unrepaired_count == 0);
    if (unrepaired_count == 0) abandoned_since = 0ns;
  });
}

void describe_abandoned_update(os::Text& text) {
  const os::Locked locked(abandoned_lock);
  text.add(first_abandoned, ", and has died in the middle of an update that nobody has repaired");
}

void forget_abandoned_updates() {
  abandoned_lock.reset();
  unrepaired_count = 0;
  abandoned_since = 0ns;
}

}  // namespace nv::commit

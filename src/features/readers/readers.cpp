#include "features/readers/readers.h"

#include "commit/regions/regions.h"
#include "commit/state.h"
#include "features/readers/held_state.h"
#include "features/readers/loader.h"
#include "heap/heap.h"
#include "process/long_lock.h"
#include "runtime/runtime.h"

namespace nv::readers {

NV_SHARED_STATE(decltype(&refresh), refresh_instead, /*fork=*/os::kKept, /*resume=*/os::kKept);

namespace {

// New regions are held back for this long at a time. An open one may be waiting for a thread that is held.
constexpr Duration kSpell = 50ms;
constexpr Duration kPauseBetweenSpells = 1ms;

// The allocator's shapes and the index of names are volatile, and follow from the records.
void follow_changed_records() {
  for (const size_t area : {store::kSpanArea, store::kNameArea}) {
    const ByteRange used = ByteRange::sized(store::kAreas[area].range.begin, held_state.sizes[area]);
    for (Address page = used.begin; page < used.end; page += kPageSize) {
      if (held_state.changes().records[store::page_of(page)])
        heap::follow_records(ByteRange::sized(page, kPageSize));
    }
  }
}

bool is_any_region_open() { return std::ranges::any_of(process::all_threads(), commit::is_in_region); }

// Leaves `stop` empty if regions have stayed open for the whole spell.
void stop_between_regions(std::optional<process::WorldStop>& stop) {
  const Duration deadline = os::now() + kSpell;
  commit::set_holding_back(commit::Hold::kForCommit, true);
  for (Duration pause = 20us;; pause = std::min<Duration>(2 * pause, 1ms)) {
    if (!is_any_region_open()) stop.emplace(process::Caller::kProgramThread);
    // A thread that was already waiting for its lock is not held back.
    if (stop && is_any_region_open()) stop.reset();
    if (stop || os::now() >= deadline) break;
    const process::Blocked blocked;
    os::sleep_for(pause);
  }
  commit::set_holding_back(commit::Hold::kForCommit, false);
}

// The lock keeps out other refreshes, and a feature that is starting its segments.
std::optional<long> try_to_refresh() {
  const process::LongLocked locked(runtime::state.open_lock);
  std::optional<process::WorldStop> stop;
  stop_between_regions(stop);
  if (!stop) return std::nullopt;
  if (store::Error error; !held_state.advance(error)) {
    os::warn("cannot refresh: ", error.message);
    return -error.code;
  }
  if (!held_state.changes().any) return 0;
  if (held_state.changes().is_laid_out_anew) renew_views();
  follow_changed_records();
  return 1;
}

}  // namespace

bool hold_state(const char* path, store::Error& error) {
  store::use_simd(commit::chosen_simd());
  if (!held_state.open(path, error)) {
    held_state.close();
    return false;
  }
  runtime::state.store_had_crashed = held_state.crashed();
  // The writers to come may have any owner.
  heap::owners.last = store::first_owner_of(store::Usage{}.programs.size()) - 1;
  return true;
}

bool open_store(const char* path, store::Error& error) {
  start_loader();
  if (!hold_state(path, error)) return false;
  if (!commit::attach_source(held_state, error)) {
    held_state.close();
    return false;
  }
  follow_changed_records();
  return true;
}

long refresh() {
  for (const Duration deadline = os::now() + commit::options.settings->wait;;) {
    if (const std::optional<long> result = try_to_refresh()) return *result;
    if (os::now() >= deadline) return -EBUSY;
    const process::Blocked blocked;
    os::sleep_for(kPauseBetweenSpells);
  }
}

}  // namespace nv::readers

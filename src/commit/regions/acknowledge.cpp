// Waiting for a region that has ended to become durable, where the program has been promised that it is.
#include "commit/flusher.h"
#include "commit/regions/abandoned.h"
#include "commit/regions/regions.h"
#include "commit/regions/watch.h"
#include "commit/succession/heir.h"
#include "process/life/death.h"
#include "process/standstill.h"

namespace nv::commit {
namespace {

constexpr Duration kSpell = 250ms;

[[noreturn, gnu::noinline]] void break_promise(Promise promise, const process::Thread* holder, long error) {
  os::Text cause;
  if (holder != nullptr) {
    describe_region_of(*holder, cause.add("that is a deadlock: "));
    cause.add(", and cannot go on before this thread does");
  } else if (error == -EDEADLK) {
    describe_abandoned_update(cause.add("that is a deadlock: "));
  } else {
    report_log_failure();
    cause.add("the store has failed: ", os::Errno{error});
  }
  os::fatal("the region that thread ", self.thread->id(), " has ended must be durable (", promise, "), but ",
            cause, ". The program ends here, as if it had crashed");
}

void end_if_deadlocked(Promise promise, process::Standstill& standstill, Duration spell_start) {
  const bool all_are_stuck = standstill.after_vain_spell(spell_start);
  for (const process::Thread& thread : process::all_threads()) {
    const bool is_stuck =
        all_are_stuck || (process::awaits_callers_exit(thread) && process::Standstill::is_asleep(thread));
    if (is_stuck && page_policy->awaits(thread)) break_promise(promise, &thread, 0);
  }
  if (all_are_stuck && page_policy->awaits_repair()) break_promise(promise, nullptr, -EDEADLK);
}

[[noreturn]] void wait_for_exit() {
  const process::Blocked blocked;
  os::sleep_for_ever();
}

}  // namespace

void acknowledge(Promise promise) {
  if (promise == nullptr || (!has_store() && !wake_heir_if_written())) return;
  process::Standstill standstill;
  for (bool is_first = true;; is_first = false) {
    const Duration start = is_first ? 0ns : os::now();
    // Holding new regions back lets a chain of them end, but costs other threads time. Most waits need none.
    const long result = page_policy->try_to_sync(kSpell, !is_first);
    if (result == 0) return claim_store_if_written();
    if (result == -ECANCELED) wait_for_exit();
    if (result != -EBUSY) process::in_runtime([&] { break_promise(promise, nullptr, result); });
    if (!process::program_is_exiting()) {
      process::in_runtime([&] { end_if_deadlocked(promise, standstill, start); });
    } else if (self.in_gate) {
      // The exit waits for a thread that is leaving, and accounts for its region.
      return;
    }
  }
}

}  // namespace nv::commit

#include "commit/regions/last_commit.h"

#include "commit/flusher.h"
#include "commit/regions/abandoned.h"
#include "commit/regions/regions.h"
#include "commit/regions/watch.h"
#include "process/standstill.h"

namespace nv::commit {
namespace {

using process::Thread;

// Without the library the program would be gone at once, so a region that never ends must not keep it.
constexpr Duration kPatienceForNames = 5s;
constexpr Duration kPatienceForHeap = 1s;
constexpr Duration kClosingSpell = 50ms;

bool is_in_the_way(const Thread& thread) { return page_policy->is_in_the_way(thread); }

bool is_worth_waiting_for(const Thread& thread) { return &thread != self.thread && is_in_the_way(thread); }

bool would_waiting_help() {
  return !page_policy->is_waiting_hopeless() &&
         std::ranges::any_of(process::all_threads(), is_worth_waiting_for);
}

void wait_for_regions() {
  const process::Blocked blocked;
  const Duration deadline = os::now() + kClosingSpell;
  for (Duration pause = 20us; would_waiting_help() && os::now() < deadline;
       pause = std::min<Duration>(2 * pause, 1ms))
    os::sleep_for(pause);
}

void stop_between_regions(std::optional<process::WorldStop>& stop) {
  const Duration deadline = os::now() + (options.has_names ? kPatienceForNames : kPatienceForHeap);
  process::Standstill standstill;
  set_holding_back(Hold::kForLastCommit, true);
  // Such a thread ends its region as it goes on after a stop.
  if (std::ranges::any_of(process::all_threads(), has_ended_unawares))
    const process::WorldStop nudge(process::Caller::kProgramThread);
  for (bool is_hopeless = false; !stop;) {
    const Duration start = os::now();
    wait_for_regions();
    is_hopeless = os::now() >= deadline || (would_waiting_help() && standstill.after_vain_spell(start));
    if (!is_hopeless && would_waiting_help()) continue;
    stop.emplace(process::Caller::kProgramThread);
    if (!is_hopeless && would_waiting_help()) stop.reset();
  }
  set_holding_back(Hold::kForLastCommit, false);
}

}  // namespace

LastCommit make_last_commit(std::optional<process::WorldStop>& stop) {
  const Then then = what_release_does();
  page_policy->release(kNoKey,
                       then == Then::kStaysOpen && page_policy->is_region_empty() ? Then::kEnds : then);
  stop_between_regions(stop);
  LastCommit last;
  last.cuts_region_short = page_policy->awaits(*self.thread);
  page_policy->commit_stopped_world();

  const std::span threads = process::all_threads();
  if (has_abandoned_update()) {
    last.error = -EBUSY;
    describe_abandoned_update(last.cause);
  } else if (const auto obstacle = std::ranges::find_if(threads, is_in_the_way); obstacle != threads.end()) {
    last.error = -EBUSY;
    describe_region_of(*obstacle, last.cause.add(page_policy->why_in_the_way(), ", and "));
  } else if (last.cuts_region_short && page_policy->may_hold_earlier_writes()) {
    last.error = -EBUSY;
    last.cause.add("what it wrote before its open region cannot be kept without that region, and ");
    describe_region_of(*self.thread, last.cause);
  }
  // A clean store is synced as it is closed.
  if (!last.is_clean()) last.sync();
  return last;
}

void LastCommit::sync() {
  if (const long result = redo_log().sync(); result != 0) note_failure(result);
}

void LastCommit::note_failure(long log_error) {
  report_log_failure();
  error = log_error;
  cause = os::Text::of("the store has failed: ", os::Errno{log_error});
}

}  // namespace nv::commit

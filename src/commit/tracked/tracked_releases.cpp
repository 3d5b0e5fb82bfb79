// Releasing with tracked pages. Acquiring needs nothing of them, since no thread has a copy.
#include "commit/regions/undo_log.h"
#include "commit/segments/restrictions.h"
#include "commit/tracked/dense_pages.h"
#include "commit/tracked/loose_writes.h"
#include "commit/tracked/ordering.h"
#include "commit/tracked/records.h"
#include "commit/tracked/tracked_policy.h"
#include "commit/working_copy.h"

namespace nv::commit {

constinit const TrackedPolicy kTrackedPolicy;

namespace {

// A thread whose pages have held up a cut notes its stores for so long, or it would hold up each of many.
constexpr Duration kRestAfterCut = 2ms;

struct OwnReleases {
  bool has_earlier_writes;  // From before its region, and in it.
  bool is_naming;
  Noting noting_before_name;
  bool is_following;
};
NV_THREAD_STATE(OwnReleases, own_releases, /*fork=*/os::kReset, /*resume=*/os::kKept);

void renew_interest() {
  const bool releases = ledger.noting != Noting::kNothing || region_log.is_entangled() ||
                        region_log.wants_settled || has_work_at_region_end();
  self.interest = releases ? process::kReleases : 0;
}

// The ledger comes first, since for a byte that is in both it has the older value.
void publish_all(bool closes_pages) {
  publish_ledger();
  dense_pages.publish(closes_pages);
}

void forget_ended_region() {
  ledger.writer->has_written.store(false, std::memory_order_relaxed);
  ledger.noting = dense_pages.empty() ? Noting::kNothing : Noting::kOwn;
}

void stop_being_awaited() {
  if (held->is_awaited.load(std::memory_order_relaxed)) held->is_awaited = false;
}

// Needs the log's lock.
void log_own_ledger(Key key, Then then) {
  if (key != kNoKey && undo_log.is_recording()) undo_log.expose();
  records.begin(false);
  add_own_writes();
  if (then == Then::kEnds && needs_order()) order_region_end();
  records.flush(key, then);
  clear_ledger();
  if (then != Then::kEnds) return;
  pass_on_from_ended_region();
  forget_ended_region();
}

// Needs the log's lock. Returns false if the region has come to depend on a cut that is yet to be made.
bool end_with_lock(Key key) {
  stop_being_awaited();
  const bool has_loose_writes = ledger.noting == Noting::kLoose || dependence.is_open(Dependence::kLoose);
  const bool is_cut = !has_loose_writes || try_to_cut(std::nullopt);
  if (!is_cut) ask_for_cut();
  log_own_ledger(key, Then::kEnds);
  return is_cut;
}

// Whether the thread itself gives no cause for the log's lock. In the gate, the clock could not fall back on
// a system call.
bool may_use_lane() {
  return redo_log().supports_lanes() && ledger.noting != Noting::kLoose &&
         ledger.writer->word_count.load(std::memory_order_relaxed) == 0 && !options.has_unseen_workers &&
         write_observers.empty() && !has_secrets() && log_reach == store::Reach::kMapping && !self.in_gate;
}

// Lanes open only while no region and no page is open. It takes the log's lock to open either, and that
// closes them. So a commit in a lane has nothing to depend on, to pass on, or to bring up to date.
bool try_to_end(Key key) {
  if (!may_use_lane()) {
    const LogGuard guard;
    return end_with_lock(key);
  }
  open_protection_key();
  store::Lane* lane = redo_log().lock_lane(self.index, Records::room_in_lane());
  if (lane == nullptr) {
    const LogGuard guard(LogGuard::Adopted{});
    const bool is_cut = end_with_lock(key);
    redo_log().note_commit(dependence.open_regions() == 0 && !has_twins(), log_limit);
    return is_cut;
  }
  stop_being_awaited();
  if (key != kNoKey && undo_log.is_recording()) undo_log.expose();
  records.log_own_ledger_in(*lane);
  // Changing a key would wait for the fence, which the rest of the unlock need not.
  close_protection_key();
  lane->make_durable();
  clear_ledger();
  forget_ended_region();
  lane->unlock();
  return true;
}

// A page that stayed open could take loose writes that nobody knows of.
void end_own_region(Key key) {
  if (!dense_pages.empty()) publish_all(options.has_names);
  prepare_ledger();
  // The end comes before the wait, since a busy writer would have begun new loose writes by the end of that.
  if (!try_to_end(key)) {
    await_cut();
    region_log.review_dependence();
  }
  records.wait_for_medium();
  ++ledger.round;
  ledger.overflows = 0;
  ledger.pages_to_open = 0;
  own_releases.has_earlier_writes = false;
  ledger.has_stored = false;
}

void publish_in_region(Key key, Then then) {
  if (!dense_pages.empty()) publish_all(false);
  prepare_ledger();
  {
    const LogGuard guard;
    // The name must not count without its object.
    if (own_releases.is_naming) dependence.pass(kLooseKey, own_key());
    log_own_ledger(key, then);
  }
  records.wait_for_medium();
  if (std::exchange(own_releases.is_naming, false)) ledger.noting = own_releases.noting_before_name;
}

// Every commit takes these along, so nothing need be published. But a name that the thread has made and now
// changes can wait no longer.
void release_loosely(Key key) {
  if (key == kNoKey || !region_log.is_region_open()) return;
  const LogGuard guard;
  if (!dependence.carries(key, self.index)) return;
  dependence.pass(kLooseKey, own_key());
  records.begin(false);
  records.flush(kNoKey, Then::kEnds);
}

// What was written loosely before the region must not come to depend on it.
void cut_before_region() {
  if (ledger.noting == Noting::kLoose) {
    if (!dense_pages.empty()) publish_all(true);
    prepare_ledger();
  }
  if (const LogGuard guard; !try_to_cut(self.index)) watch_next_unlock();
  records.wait_for_medium();
}

}  // namespace

void TrackedPolicy::start() const { page_differ = arch::differ_for(chosen_simd()); }

void TrackedPolicy::thread_started(bool reused) const {
  if (!reused) {
    ledger = {};
    dense_pages = {};
    records = {};
  }
  own_releases = {};
  self.holds_buffers = false;
  held->is_awaited = false;
  ReleasePolicy::thread_started(reused);
  renew_interest();
}

// Another thread may have presumed its region after its last release had looked.
void TrackedPolicy::thread_ended() const {
  if (has_view) spill();
  bool is_open = false;
  if (const LogGuard guard; needs_order())
    is_open = dependence.is_open(self.index) || ledger.noting == Noting::kLoose;
  if (is_open) release(kNoKey, Then::kEnds);
  ReleasePolicy::thread_ended();
}

void TrackedPolicy::release(Key key, Then then) const {
  const Timed timed;
  ensure_view();
  if (!options.has_names) {
    dense_pages.open_hot();
    dense_pages.heat.count_release();
  }
  if (then == Then::kEnds) {
    write_observers.notify(&WriteObserver::ending_release);
    end_own_region(key);
  } else if (ledger.noting != Noting::kOwn && writes_loosely()) {
    release_loosely(key);
  } else {
    publish_in_region(key, then);
  }
  write_observers.notify(&WriteObserver::released);
  ledger.is_settling = true;
  while (then == Then::kEnds && tell_if_settled() && ledger.noting != Noting::kNothing)
    end_own_region(kNoKey);
  ledger.is_settling = false;
  renew_interest();
  cover_tracks();
}

// The name alone goes into the thread's own slot, which stays open. What fills the object is loose.
void TrackedPolicy::begin_naming() const {
  if (ledger.noting == Noting::kOwn || !writes_loosely()) return;
  ensure_view();
  begin_writes(false);
  publish_all(true);
  own_releases.is_naming = true;
  own_releases.noting_before_name = std::exchange(ledger.noting, Noting::kOwn);
}

void TrackedPolicy::pass_dependence(Key key) const {
  region_log.append({}, key, Then::kStaysOpen, [] {});
}

void TrackedPolicy::spill() const { publish_all(true); }

void TrackedPolicy::follow() const {
  const Writer& writer = tracked_writers.all[self.index];
  const bool yields = ledger.noting == Noting::kLoose && is_cut_wanted();
  const bool is_stale = writer.is_presumed && !writer.has_written && !in_region();
  if (!yields && !is_stale && !writer.must_close) return;
  if (self.busy != 0 || self.holds_buffers || std::exchange(own_releases.is_following, true)) return;
  const bool must_publish = yields && (!dense_pages.empty() || are_changes_watched());
  if (tracked_writers.all[self.index].must_close.exchange(false) || must_publish) {
    spill();
    dense_pages.rests_until = os::rough_now() + kRestAfterCut;
  }
  if (yields) yield_loose_writes();
  if (is_stale) release(kNoKey, Then::kEnds);
  own_releases.is_following = false;
}

bool TrackedPolicy::region_started() const {
  if (held->may_have_written.load(std::memory_order_relaxed)) held->may_have_written = false;
  if (!write_observers.empty()) tracked_writers.all[self.index].is_outside_regions = false;
  if (self.busy != 0 || self.in_gate) return false;
  if (needs_order() && ledger.noting != Noting::kOwn) {
    if (ledger.noting == Noting::kLoose || dependence.is_open(Dependence::kLoose)) {
      process::in_runtime([] {
        ensure_view();
        cut_before_region();
      });
    }
  } else if (!dense_pages.empty()) {
    process::in_runtime([&] { spill(); });
  }
  own_releases.has_earlier_writes = ledger.count != 0 || region_log.is_region_open();
  ledger.has_stored = false;
  return false;
}

bool TrackedPolicy::is_region_empty() const {
  if (!dense_pages.empty()) publish_all(false);
  return !ledger.has_stored;
}

bool TrackedPolicy::may_hold_earlier_writes() const { return own_releases.has_earlier_writes; }

// The region is no longer empty, even if the repair has nothing to write.
void TrackedPolicy::join_abandoned_region(bool is_last_repair) const {
  ensure_view();
  begin_writes(false);
  ledger.has_stored = true;
  ReleasePolicy::join_abandoned_region(is_last_repair);
}

}  // namespace nv::commit

#include "commit/regions/release_policy.h"

#include "commit/channels/channels.h"
#include "commit/channels/epoll_sets.h"
#include "commit/disk_space.h"
#include "commit/flusher.h"
#include "commit/regions/regions.h"
#include "commit/regions/undo_log.h"
#include "commit/regions/watch.h"
#include "commit/succession/heir.h"
#include "commit/working_copy.h"

namespace nv::commit {
namespace {

constexpr Duration kShortestSyncInterval = 50ms;
constexpr Key kAbandonedKey = key_of_thread(Dependence::kAbandoned);

long sync_log() {
  if (redo_log().on_pmem()) return redo_log().error();
  const process::RuntimeScope scope;
  const Timed timed;
  return redo_log().sync();
}

bool depends_on_region(Dependence::Slot slot) {
  const LogGuard guard;
  return dependence.carries(own_key(), slot);
}

// Needs the log's lock.
void end_abandoned_region() {
  os::ScopedArray<store::RegionId> regions;
  dependence.list(kAbandonedKey, Dependence::kAbandoned, regions);
  const size_t size = redo_log().append(store::RecordKind::kRegionEnd, {regions.begin(), regions.size()},
                                        {{}, store::checksum({}), log_reach});
  dependence.note_record(kAbandonedKey, Dependence::kAbandoned, size, true);
  dependence.end(Dependence::kAbandoned, kAbandonedKey);
}

}  // namespace

// The word is only logged, and not merged.
void ReleasePolicy::write_word(Address place, uint64_t word) const {
  alignas(store::Change) std::byte buffer[store::kMaxChangeSize];
  const store::Change& change = encode_word(buffer, store::page_of(place), place % kPageSize, word);
  reserve_image(change.page);
  const LogGuard guard;
  append_alone(change);
}

void ReleasePolicy::discard(ByteRange range) const {
  ensure_view();
  drop_from_image(range);
  process::in_runtime([&] { discard_loaded(range); });
}

void ReleasePolicy::discard_loaded(ByteRange place) const {
  const store::Change change{store::page_of(place.begin), sizeof change, store::ChangeKind::kDiscard,
                             place.size() / kPageSize};
  const ByteRange offsets = file_offsets_of(place);
  unreserve_image(change.page, change.lines);
  const LogGuard guard;
  append_alone(change);
  for_each_working_data(offsets, [&](ByteRange data) {
    working_file->zero(data);
    for (size_t offset = data.begin; offset < data.end; offset += kPageSize)
      page_discarded(change.page + (offset - offsets.begin) / kPageSize);
  });
}

bool ReleasePolicy::tell_if_settled() {
  if (region_log.is_entangled() || !std::exchange(region_log.wants_settled, false)) return false;
  observers.notify(&Observer::settled);
  return true;
}

void ReleasePolicy::thread_spawning(process::ThreadIndex child) const {
  if (!has_releases()) return;
  release(key_of_thread(child), what_release_does());
  if (undo_log.is_recording()) undo_log.show_to_new_thread();
}

// A new process has none of its creator's private memory, the view included.
void ReleasePolicy::thread_started(bool reused) const {
  if (!reused) {
    forget_epoll_sets();
    region_log = {};
    undo_log = {};
    has_view = false;
  }
  if (dependence.may_carry(own_key())) region_log.note_dependence();
}

// Many short threads may each log too little to look ahead.
void ReleasePolicy::thread_ended() const {
  if (dependence.may_carry(own_key())) {
    const LogGuard guard;
    dependence.forget(own_key());
  }
  finish_release();
  wait_for_log_space();
}

void ReleasePolicy::release_for_call(const process::Call& call) const {
  release(kNoKey, what_release_does());
  release_to_channels(call);
  if (!in_region()) finish_release();
}

bool ReleasePolicy::finish_release() const {
  bool is_durable = true;
  if (region_log.take_logged()) {
    is_durable = !syncs_at_unlock() || (!region_log.is_entangled() && sync_log() == 0);
    region_log.look_ahead();
  }
  // An heir has synced only its stand-in store.
  return is_durable && (!syncs_at_unlock() || !is_heir());
}

// The thread's slot will go to another, so a region of no thread's stays open in place of its own.
void ReleasePolicy::abandon_region() const {
  release(kNoKey, Then::kStaysOpen);
  {
    const LogGuard guard;
    if (!dependence.is_open(Dependence::kAbandoned))
      dependence.open(Dependence::kAbandoned, kAbandonedKey, redo_log().tail());
    dependence.pass(kAbandonedKey, own_key());
  }
  pass_dependence_to_held_locks();
}

// Each of the two regions comes to depend on the other.
void ReleasePolicy::join_abandoned_region(bool is_last_repair) const {
  ensure_view();
  {
    const LogGuard guard;
    region_log.open_region();
    dependence.pass(kAbandonedKey, own_key());
    dependence.pass(own_key(), kAbandonedKey);
    if (is_last_repair) end_abandoned_region();
  }
  open_regions.ended.notify();
  watch_next_unlock();
}

long ReleasePolicy::sync() const {
  process::in_runtime([&] { release(kNoKey, Then::kEnds); });
  region_log.take_logged();
  // New regions are held back in short spells, so that a chain can end but one long region stalls nobody for
  // long.
  constexpr int kSpells = 4;
  long result = -EBUSY;
  for (int spell = 0; spell < kSpells && result == -EBUSY; ++spell)
    result = try_to_sync(kSyncPatience / kSpells, true);
  if (result == 0) wait_for_log_space();
  if (result != -EBUSY) return result;
  std::optional<Dependence::Slot> oldest;
  process::in_runtime([&] {
    const LogGuard guard;
    oldest = dependence.find_oldest(own_key());
  });
  report_giving_up(oldest < Dependence::kNextSync ? oldest : std::nullopt);
  return -EBUSY;
}

long ReleasePolicy::try_to_sync(Duration patience, bool hastens) const {
  write_observers.notify(&WriteObserver::syncing);
  const auto is_decided = [] { return redo_log().error() != 0 || !depends_on_open_region(); };
  if (!is_decided()) keep_waiting(kLongQuiet);
  if (hastens && !is_decided()) {
    process::in_runtime([] {
      const LogGuard guard;
      dependence.hasten(own_key());
    });
  }
  for (const Duration deadline = os::now() + patience;;) {
    // What the thread waits for may have come to wait for a sync.
    write_observers.notify(&WriteObserver::syncing);
    // The condition takes the log's lock, which a thread must not hold while it counts as blocked.
    const uint32_t ticket = open_regions.ended.ticket();
    if (is_decided()) break;
    const Duration left = deadline - os::now();
    if (left <= 0ns) return -EBUSY;
    const auto has_any_ended = [&] { return open_regions.ended.ticket() != ticket; };
    wait_at_safepoint(open_regions.ended, has_any_ended, left);
  }
  return sync_log();
}

bool ReleasePolicy::awaits(const Thread& thread) const {
  return &thread == self.thread ? dependence.is_open(self.index) : depends_on_region(thread.index());
}

bool ReleasePolicy::awaits_repair() const { return depends_on_region(Dependence::kAbandoned); }

bool ReleasePolicy::is_in_the_way(const Thread& thread) const {
  return dependence.holds_up_finished(thread.index()) || has_ended_unawares(thread);
}

void ReleasePolicy::commit_stopped_world() const { write_observers.notify(&WriteObserver::syncing); }

long ReleasePolicy::commit_on_flusher(config::Counters& /*counters*/, bool (*log)()) const {
  // The flusher has only the main thread's mappings.
  if (redo_log().on_pmem() && !has_shared_parts) redo_log().map();
  return log() ? redo_log().sync() : -EBUSY;
}

Duration ReleasePolicy::start_flushing() const { return kShortestSyncInterval; }

bool ReleasePolicy::make_durable(config::Counters& /*counters*/, snapshot::Scheduler& /*scheduler*/) const {
  const Duration start = os::now();
  // The exit does not wait for such a store.
  if (options.temporary) redo_log().write_out();
  if (redo_log().sync() == 0) note_caught_up(start);
  return true;
}

}  // namespace nv::commit

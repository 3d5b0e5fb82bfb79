#include "commit/regions/region_log.h"

#include <sys/mman.h>

#include "commit/flusher.h"
#include "commit/regions/regions.h"
#include "commit/substitute.h"
#include "commit/working_copy.h"

namespace nv::commit {

static_assert(Dependence::kNextSync == process::kMaxThreads);

NV_SHARED_STATE(OpenRegions, open_regions, /*fork=*/&OpenRegions::forget, /*resume=*/os::kKept);
NV_THREAD_STATE(RegionLog, region_log, /*fork=*/os::kReset, /*resume=*/os::kKept);

void OpenRegions::forget() {
  dependence.reset();
  std::construct_at(&ended);
}

// These words are read at every lock, so they are written only when they change.
LogGuard::~LogGuard() {
  const uint32_t any_open = dependence.open_regions() != 0 ? 1 : 0;
  if (process::acquires_wanted.load(std::memory_order_relaxed) != any_open) {
    process::acquires_wanted.store(any_open, std::memory_order_release);
  }
  set_holding_back(Hold::kForCommit, dependence.hastened_regions() != 0);
  redo_log().unlock();
  close_protection_key();
}

void RegionLog::append_record(Dependence::Slot slot, bool ends, store::Payload payload) {
  const Key holder = key_of_thread(slot);
  store::LogWriter& log = redo_log();
  payload.reach = log_reach;
  regions_.clear();
  if (dependence.open_regions() != 0) dependence.list(holder, slot, regions_);
  const size_t size = log.append(ends ? store::RecordKind::kRegionEnd : store::RecordKind::kChanges,
                                 {regions_.begin(), regions_.size()}, payload);
  if (!regions_.empty()) dependence.note_record(holder, slot, size, ends || !dependence.is_open(slot));
  process::count(Counter::kLogBytes, size);
  process::count(Counter::kCommits);
  logged_ = true;
  bytes_since_look_ += size;
  if (!ends) return;
  // Overlapping regions can hand the oldest record on for ever, and it would then never count.
  const std::optional<store::Lsn> waiting_since = dependence.end(slot, holder);
  if (waiting_since && log.tail() - *waiting_since > std::min(log_limit / 8, kMiB)) {
    dependence.hasten(holder);
  }
}

bool RegionLog::append_with_lock(store::Payload changes, Key key, Then then) {
  const Key own = own_key();
  const bool was_open = dependence.is_open(self.index);
  const bool ends = then == Then::kEnds && was_open;
  const bool has_changes = !changes.changes.empty();
  if (has_changes && then != Then::kEnds && !was_open) dependence.open(self.index, own, redo_log().tail());
  if (has_changes || ends) append_record(self.index, ends, changes);
  region_open_ = dependence.is_open(self.index);
  if (region_open_) dependence.set_loose(self.index, then == Then::kEndsIfSeen);
  may_depend_ = dependence.open_regions() != 0 && dependence.carries(own);
  if (may_depend_ && key != kNoKey) dependence.pass(own, key);
  return ends;
}

// The thread looks ahead once for each lane.
void RegionLog::note_lane_commit(const store::Lane& lane, size_t size) {
  region_open_ = false;
  may_depend_ = false;
  if (size == 0) return;
  process::count(Counter::kLogBytes, size);
  process::count(Counter::kCommits);
  logged_ = true;
  if (std::exchange(lane_begin_, lane.begin()) == lane.begin()) return;
  new_lane_ = lane.memory();
  bytes_since_look_ = kBytesBetweenLooks;
}

void RegionLog::depend_on(Key key) {
  if (process::acquires_wanted.load(std::memory_order_acquire) == 0 || !dependence.may_carry(key)) return;
  ensure_view();
  const LogGuard guard;
  // A thread that named an object outside any lock may not release for a long time, and nobody should wait
  // for that.
  while (const std::optional<Dependence::Slot> loose = dependence.find_loose(key)) {
    if (*loose == self.index) break;
    append_record(*loose, true, {{}, store::checksum({})});
  }
  dependence.pass(key, own_key());
  dependence.note_sight(key, self.index);
  may_depend_ = true;
  watch_next_unlock();
}

// Mapping spares a fault for each page. Other threads log in between, so it reaches further than this one
// will write.
void RegionLog::take_look() {
  wait_for_log_space();
  if (std::exchange(bytes_since_look_, 0) < kBytesBetweenLooks) return;
  const ByteRange lane = std::exchange(new_lane_, {});
  if (!lane.empty() && lane.size() < kBytesBetweenLooks) return;
  ByteRange next = (lane.empty() ? redo_log().next_in_memory(4 * kBytesBetweenLooks) : lane).whole_pages();
  if (mapped_end_ > next.begin && mapped_end_ <= next.end) next.begin = mapped_end_;
  mapped_end_ = next.end;
  if (next.empty() || log_reach != store::Reach::kMapping) return;
  open_protection_key();
  os::sys(SYS_madvise, next.begin, next.size(), MADV_POPULATE_WRITE);
  close_protection_key();
}

void RegionLog::open_region() {
  if (!dependence.is_open(self.index)) dependence.open(self.index, own_key(), redo_log().tail());
  dependence.set_loose(self.index, false);
  region_open_ = true;
}

void append_alone(const store::Change& change) {
  const std::span bytes(reinterpret_cast<const std::byte*>(&change), change.size);
  process::count(Counter::kLogBytes, redo_log().append(store::RecordKind::kChanges, {},
                                                       {bytes, store::checksum(bytes), log_reach}));
}

void stop_hastening() {
  const LogGuard guard;
  dependence.stop_hastening();
}

void acquire(Key key) {
  if (substitute != nullptr) return substitute->acquire(key);
  region_log.depend_on(key);
  refresh();
}

bool carries_dependence(Key key) {
  if (!dependence.may_carry(key)) return false;
  const LogGuard guard;
  return dependence.carries(key);
}

bool depends_on_open_region() {
  if (!dependence.may_carry(own_key())) return false;
  const process::RuntimeScope scope;
  return carries_dependence(own_key());
}

void notify_when_settled() {
  region_log.wants_settled = true;
  watch_next_unlock();
}

}  // namespace nv::commit

#include "commit/regions/undo_log.h"

#include "commit/regions/regions.h"
#include "commit/regions/release_policy.h"
#include "commit/segments/segment_mappings.h"
#include "commit/working_copy.h"

namespace nv::commit {

NV_THREAD_STATE(UndoLog, undo_log, /*fork=*/os::kReset, /*resume=*/os::kKept);

namespace {

// A region that publishes without end must not take memory without end. One may rewrite all that there is.
size_t largest_undo_log() {
  return 256 * kMiB + 2 * (used_part(store::kHeapArea).size() + used_part(store::kExtentArea).size());
}

uint32_t own_sights() {
  const LogGuard guard;
  return dependence.sights(self.index);
}

}  // namespace

bool UndoLog::make_room_for(PageIndex page) {
  if (changes_.size() >= largest_undo_log()) give_up("it has published too much");
  if (!recording_) return false;
  if (const SegmentId id = store::is_in_extent(page) ? extent_holding(page).segment.load() : 0;
      id != 0 && (segments_.size() == savepoints_.back().segments || segments_.back().id != id))
    segments_.push_back({id, segment_entry(id).generation});
  changes_.reserve(changes_.size() + store::kMaxChangeSize);
  return true;
}

void UndoLog::add(PageIndex index, const Page& twin, uint64_t lines, const store::ByteMasks& masks) {
  if (make_room_for(index))
    changes_.resize(changes_.size() + store::encode_write(changes_.end(), index, twin, lines, masks).size);
}

void UndoLog::add(const store::Change& old_bytes) {
  if (!make_room_for(old_bytes.page)) return;
  std::memcpy(changes_.end(), &old_bytes, old_bytes.size);
  changes_.resize(changes_.size() + old_bytes.size);
}

void UndoLog::give_up(const char* reason) {
  if (std::exchange(recording_, false)) obstacle_ = reason;
  changes_.release();
}

// What the thread wrote before belongs to the same region, but must outlast a roll-back.
void UndoLog::push() {
  if (has_releases()) page_policy->release(kNoKey, Then::kStaysOpen);
  recording_ |= savepoints_.empty();
  savepoints_.push_back({changes_.size(), dependence.sights(self.index), segments_.size()});
}

void UndoLog::pop() { savepoints_.size() > 1 ? void(savepoints_.pop_back()) : clear(); }

void UndoLog::clear() {
  savepoints_.clear();
  segments_.clear();
  changes_.capacity_in_bytes() > kMiB ? changes_.release() : changes_.clear();
  exposed_ = inherited_ = 0;
  recording_ = false;
}

bool UndoLog::was_seen(const Savepoint& savepoint) const {
  return inherited_ > savepoint.size || (exposed_ > savepoint.size && own_sights() != savepoint.sights);
}

const char* UndoLog::roll_back(const ReleasePolicy& policy) {
  constexpr const char* kSeen = "another thread may have seen its writes";
  if (!recording_) return obstacle_;
  if (!has_store()) return nullptr;
  const Savepoint savepoint = savepoints_.back();
  if (was_seen(savepoint) || policy.has_shared_words()) return kSeen;
  ensure_view();
  policy.give_up_unpublished();
  if (!recording_) return obstacle_;

  os::ScopedArray<const store::Change*> published;
  store::for_each_change({changes_.begin() + savepoint.size, changes_.end()},
                         [&](const store::Change& change) { published.push_back(&change); });
  const auto is_gone = [](TouchedSegment segment) {
    return segment_entry(segment.id).generation != segment.generation;
  };
  if (std::any_of(segments_.begin() + savepoint.segments, segments_.end(), is_gone))
    return "a segment that it wrote has been destroyed";
  recording_ = false;
  const Unlocked unlocked;
  std::ranges::reverse(published);
  policy.undo(published);
  recording_ = true;
  // A thread that acquired meanwhile may have seen half of the undoing.
  if (was_seen(savepoint) || policy.has_shared_words()) return kSeen;
  changes_.resize(savepoint.size);
  segments_.resize(savepoint.segments);
  exposed_ = std::min(exposed_, savepoint.size);
  return nullptr;
}

void ReleasePolicy::push_savepoint() const { undo_log.push(); }

void ReleasePolicy::pop_savepoint() const { undo_log.pop(); }

void ReleasePolicy::drop_savepoints() const { undo_log.clear(); }

const char* ReleasePolicy::roll_back() const { return undo_log.roll_back(*this); }

}  // namespace nv::commit

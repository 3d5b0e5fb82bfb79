#include "commit/private/undo.h"

#include "commit/private/publisher.h"
#include "commit/regions/regions.h"
#include "commit/segments/segment_mappings.h"
#include "commit/working_copy.h"

namespace nv::commit {

NV_THREAD_STATE(UndoLog, undo_log, /*fork=*/os::kReset, /*resume=*/os::kKept);

namespace {

// A region that publishes without end must not take memory without end.
constexpr size_t kLargest = 256 * kMiB;

uint32_t own_sights() {
  const LogGuard guard;
  return dependence.sights(self.index);
}

// It goes round the view unless the page is open. Its segment may be hidden by now, and a fault could publish
// half of the undoing to the validator.
void undo(const store::Change& change) {
  if (open_pages.is_open(change.page)) return store::apply_write(change, view_page(change.page));
  Page values{};
  store::ByteMasks masks{};
  store::apply_write(change, values);
  store::mark_written(change, masks);
  publisher.add(change.page, values, change.lines, masks, nullptr);
}

}  // namespace

void UndoLog::add(PageIndex index, const Page& twin, uint64_t lines, const store::ByteMasks& masks) {
  if (changes_.size() >= kLargest) return give_up();
  if (const SegmentId id = store::is_in_extent(index) ? extent_holding(index).segment.load() : 0;
      id != 0 && (segments_.size() == savepoints_.back().segments || segments_.back().id != id))
    segments_.push_back({id, segment_entry(id).generation});
  changes_.reserve(changes_.size() + store::kMaxChangeSize);
  changes_.resize(changes_.size() + store::encode_write(changes_.end(), index, twin, lines, masks).size);
}

void UndoLog::give_up() {
  recording_ = false;
  changes_.release();
}

// What the thread wrote before belongs to the same region, but must outlast a roll-back.
void UndoLog::push() {
  if (has_releases()) kPrivatePolicy.release(kNoKey, Then::kStaysOpen);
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

const char* UndoLog::roll_back() {
  constexpr const char* kSeen = "another thread may have seen its writes";
  if (!recording_) return "it has published too much, or lost a privilege";
  if (!has_store()) return nullptr;
  const Savepoint savepoint = savepoints_.back();
  if (was_seen(savepoint)) return kSeen;
  ensure_view();
  for (const OpenPage& open : open_pages.all()) view_page(open.page) = open_pages.twin(open);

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
  while (!published.empty()) undo(*published.pop_back());
  publish_undoing();
  recording_ = true;
  // A thread that acquired meanwhile may have seen half of the undoing.
  if (was_seen(savepoint)) return kSeen;
  changes_.resize(savepoint.size);
  segments_.resize(savepoint.segments);
  exposed_ = std::min(exposed_, savepoint.size);
  return nullptr;
}

void PrivatePolicy::push_savepoint() const { undo_log.push(); }

void PrivatePolicy::pop_savepoint() const { undo_log.pop(); }

void PrivatePolicy::drop_savepoints() const { undo_log.clear(); }

const char* PrivatePolicy::roll_back() const { return undo_log.roll_back(); }

}  // namespace nv::commit

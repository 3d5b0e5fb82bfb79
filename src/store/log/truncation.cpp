#include "store/log/truncation.h"

#include "store/checksum.h"

namespace nv::store {

Truncation::Truncation(const Superblock& superblock, RecordSpan records)
    : replay_(records), next_(superblock) {
  if (superblock.phase == Phase::kTruncating) truncate(records);
  if (replay_.last_position() <= next_.head) {
    next_.anchor = std::max(next_.anchor, replay_.last_position());
  } else {
    for (const Record* record : records) {
      if (record->position <= next_.head) next_.anchor = std::max(next_.anchor, record->position);
    }
  }
  if (superblock.phase == Phase::kFinishing) {
    replay_.select_all();
    next_.anchor = next_.head = next_.durable = {};
    next_.pending_size = next_.log_size = 0;
    // Records beyond the gap must not come back to life when the new log reaches them.
    ++next_.generation;
  }
  replay_.bridge_gaps(next_.area_sizes);
  replay_.extend(next_.area_sizes);
  next_.phase = Phase::kIdle;
}

// Pending records stay where they are, unless setting them aside frees much more than it copies.
void Truncation::truncate(RecordSpan records) {
  const size_t first_pending = replay_.first_pending();
  const Lsn settled = first_pending == records.size()
                          ? next_.durable
                          : std::min(records[first_pending]->position, next_.durable);
  const size_t blocked = next_.durable - std::max(settled, next_.head);
  if (blocked > (next_.durable - next_.head) / 4) {
    if (const auto pending = condense_pending(replay_, std::min(blocked, kMaxLogSize) / 2, buffer_)) {
      pending_ = *pending;
      replay_.select_all();
      next_.head = next_.durable;
      next_.pending_file ^= 1;
      next_.pending_size = pending_.size();
      next_.pending_checksum = checksum(pending_);
      return;
    }
  }
  if (settled < next_.head) return;
  replay_.select_settled();
  next_.pending_size = 0;
  next_.head = settled;
}

}  // namespace nv::store

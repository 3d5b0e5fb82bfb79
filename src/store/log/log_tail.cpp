#include "store/log/log_tail.h"

namespace nv::store {
namespace {

// Calls visit(offset, first record's header) for each slot that has been begun. Holes are not read, since
// they would then no longer show as holes.
template <class Visit>
void for_each_begun_slot(const os::File& log, Visit visit) {
  const size_t size = std::clamp<long>(log.size(), 0, kMaxLogSize);
  for (ByteRange left{0, size}; !(left = log.from_next_data(left)).empty();) {
    Record first{};
    // One that cannot be read may be in use.
    if (left.begin % kLogSegmentSize == 0 &&
        (log.read_padded(&first, sizeof first, left.begin) != 0 || first.checksum != 0))
      visit(left.begin, first);
    left.begin = std::min(size, align_up(left.begin + 1, kLogSegmentSize));
  }
}

}  // namespace

size_t used_size_of(const os::File& log) {
  size_t size = 0;
  for_each_begun_slot(log, [&](size_t slot, const Record& /*first*/) { size = slot + kLogSegmentSize; });
  return size;
}

bool LogTail::enter_segment(Lsn position) {
  if (segment_ == position.segment()) return true;
  segment_.reset();
  for_each_begun_slot(log_, [&](size_t slot, const Record& first) {
    if (first.position.bytes != position.segment() * kLogSegmentSize) return;
    segment_ = position.segment();
    slot_ = slot;
  });
  loaded_ = {position.offset(), position.offset()};
  return segment_.has_value();
}

// Each read doubles what has been loaded.
bool LogTail::load_until(size_t end) {
  if (end > kLogSegmentSize) return false;
  if (end <= loaded_.end) return true;
  end = std::min(kLogSegmentSize, align_up(std::max(end, loaded_.end + loaded_.size()), kLogBlockSize));
  has_failed_ |= log_.read_padded(&buffer_[loaded_.end], end - loaded_.end, slot_ + loaded_.end) != 0;
  loaded_.end = end;
  return !has_failed_;
}

const Record* LogTail::record_at(Lsn position) {
  const size_t offset = position.offset();
  if (!enter_segment(position) || !load_until(offset + sizeof(Record))) return nullptr;
  const auto& header = *reinterpret_cast<const Record*>(&buffer_[offset]);
  if (header.position != position || !load_until(offset + header.size())) return nullptr;
  return whole_record({&buffer_[offset], header.size()}, generation_);
}

const Record* LogTail::record_following(Lsn end) {
  if (const Record* record = record_at(end)) return record;
  for (const size_t unit : {kLogBlockSize, kLogSegmentSize}) {
    const Record* record = end.bytes % unit == 0 ? nullptr : record_at({align_up(end.bytes, unit)});
    if (record != nullptr && record->kind == RecordKind::kResume && record->regions()[0] == end.bytes)
      return record;
  }
  return nullptr;
}

bool LogTail::read(Lsn& end, Arena& copies, Records& records) {
  while (const Record* record = record_following(end)) {
    if (record->kind >= RecordKind::kLane) return false;
    end = record->next();
    if (record->kind == RecordKind::kResume) continue;
    std::byte* copy = copies.take(record->size()).data();
    std::memcpy(copy, record, record->size());
    records.push_back(reinterpret_cast<const Record*>(copy));
  }
  return !has_failed_;
}

}  // namespace nv::store

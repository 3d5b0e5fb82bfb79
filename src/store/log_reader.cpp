#include "store/log_reader.h"

#include <sys/mman.h>

#include "store/change.h"
#include "store/checksum.h"

namespace nv::store {
namespace {

// Whether a record's parts fit in `room` and can be walked.
bool fits(const Record& record, size_t room) {
  return room >= sizeof record && record.kind >= RecordKind::kChanges && record.kind <= RecordKind::kResume &&
         record.size() <= room && (record.kind == RecordKind::kChanges || record.region_count != 0);
}

}  // namespace

LogReader::~LogReader() {
  if (!file_.empty()) os::unmap_private(file_.data(), file_.size());
}

bool LogReader::open(const os::File& log, bool copy, Error& error) {
  const long size = log.is_open() ? log.size() : 0;
  if (!directory_.check(size, "read", kLogFile, error)) return false;
  if (size == 0) return true;
  file_ = {static_cast<std::byte*>(os::map_private(size)), static_cast<size_t>(size)};
  const long result = copy ? log.read_padded(file_.data(), size, 0)
                           : log.map(address_of(file_.data()), size, PROT_READ, MAP_SHARED | MAP_FIXED, 0);
  if (!directory_.check(result, "read", kLogFile, error)) return false;
  os::sys(SYS_madvise, file_.data(), size, MADV_DONTFORK);
  find_segments();
  return true;
}

const Record* LogReader::valid_record(size_t offset) const {
  if (offset >= file_.size()) return nullptr;
  const size_t room = std::min(file_.size() - offset, kSegmentSize - offset % kSegmentSize);
  if (room < sizeof(Record)) return nullptr;
  const auto* record = reinterpret_cast<const Record*>(&file_[offset]);
  // A writer may be filling this slot, so the sizes that were checked are the ones to use.
  const Record header = *record;
  if (!fits(header, room) || header.position.offset() != offset % kSegmentSize) return nullptr;
  const std::span regions(reinterpret_cast<const RegionId*>(record + 1), header.region_count);
  const auto changes = file_.subspan(offset + sizeof header + regions.size_bytes(), header.changes_size);
  const uint64_t expected =
      record_checksum(header, regions, checksum(changes), directory_.superblock().generation);
  return header.checksum == expected && well_formed(changes) ? record : nullptr;
}

// Stale and unwritten slots are harmless here: every record is checked against the position that it is read
// for.
void LogReader::find_segments() {
  const uint64_t oldest = directory_.superblock().head.segment();
  // Most slots were only reserved. Reading ahead would fill the page cache with their zeros.
  os::sys(SYS_madvise, file_.data(), file_.size(), MADV_RANDOM);
  for (size_t slot = 0; slot < file_.size(); slot += kSegmentSize) {
    // A slot whose first record is damaged may still hold proof that it was durable.
    const bool written = file_.size() - slot >= sizeof(Record) && !os::is_zero(&file_[slot], kLineSize);
    for (size_t offset = 0; written && offset < kSegmentSize; offset += kLogBlockSize) {
      const Record* record = valid_record(slot + offset);
      if (record == nullptr) continue;
      const uint64_t number = record->position.segment();
      if (number >= oldest) segments_.push_back({number, slot});
      if (number >= oldest || offset == 0) break;
    }
  }
  os::sys(SYS_madvise, file_.data(), file_.size(), MADV_NORMAL);
  std::ranges::sort(segments_, {}, &Segment::number);
}

const Record* LogReader::record_at(Lsn position) const {
  const Segment* segment = std::ranges::lower_bound(segments_, position.segment(), {}, &Segment::number);
  if (segment == segments_.end() || segment->number != position.segment()) return nullptr;
  const Record* record = valid_record(segment->offset + position.offset());
  return record != nullptr && record->position == position ? record : nullptr;
}

const Record* LogReader::record_following(Lsn end) const {
  if (const Record* record = record_at(end)) return record;
  for (const size_t unit : {kLogBlockSize, kSegmentSize}) {
    const Record* record = record_at({align_up(end.bytes, unit)});
    if (record != nullptr && record->kind == RecordKind::kResume && record->regions()[0] == end.bytes)
      return record;
  }
  return nullptr;
}

Lsn LogReader::walk(Lsn limit, Records& records) const {
  Lsn position = directory_.superblock().head;
  while (position < limit) {
    const Record* record = record_following(position);
    if (record == nullptr) break;
    if (record->kind != RecordKind::kResume) records.push_back(record);
    position = record->next();
  }
  return position;
}

// A record starts each block that follows a sync, and each segment.
bool LogReader::was_durable(Lsn gap) const {
  if (gap < directory_.superblock().durable) return true;
  for (const Segment& segment : segments_) {
    if (segment.number < gap.segment()) continue;
    for (size_t offset = 0; offset < kSegmentSize; offset += kLogBlockSize) {
      const Record* record = valid_record(segment.offset + offset);
      if (record != nullptr && record->durable > gap) return true;
    }
  }
  return false;
}

bool LogReader::read_held(Records& records, Error& error) {
  const Superblock& superblock = directory_.superblock();
  if (superblock.held_size == 0) return true;
  const char* name = kHeldFiles[superblock.held_file];
  os::File file;
  if (!directory_.open_file(name, true, file, error)) return false;
  if (static_cast<uint64_t>(std::max(file.size(), 0L)) < superblock.held_size) {
    return directory_.damaged(name, error, "it is too short");
  }
  held_.resize(superblock.held_size);
  if (!directory_.check(file.read_padded(held_.begin(), held_.size(), 0), "read", name, error)) return false;
  if (checksum({held_.begin(), held_.size()}) != superblock.held_checksum) {
    return directory_.damaged(name, error, "it does not match its checksum");
  }
  for (size_t offset = 0; offset < held_.size(); offset += records.back()->size()) {
    const auto* record = reinterpret_cast<const Record*>(&held_[offset]);
    if (!fits(*record, held_.size() - offset) || !well_formed(record->changes())) {
      return directory_.damaged(name, error, "a record is malformed");
    }
    records.push_back(record);
  }
  return true;
}

bool LogReader::read_until(Lsn end, Records& records, Error& error) {
  if (!read_held(records, error)) return false;
  const Lsn reached = walk(end, records);
  return reached >= end ||
         directory_.damaged(kLogFile, error, "the record at ", reached.bytes, " is unreadable");
}

bool LogReader::read_all(Lsn& end, Records& records, Error& error) {
  if (!read_held(records, error)) return false;
  end = walk({UINT64_MAX}, records);
  return !was_durable(end) ||
         directory_.damaged(kLogFile, error, "the record at ", end.bytes, " is unreadable");
}

}  // namespace nv::store

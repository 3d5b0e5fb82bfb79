#include "store/log/log_reader.h"

#include <sys/mman.h>

#include "store/checksum.h"
#include "store/log/change.h"
#include "store/log/log_tail.h"

namespace nv::store {
namespace {

// Whether a record's parts fit in `room` and can be walked.
bool fits(const Record& record, size_t room) {
  if (room < sizeof record || record.size() > room) return false;
  switch (record.kind) {
    case RecordKind::kChanges:
    case RecordKind::kLanesEnd: return true;
    case RecordKind::kRegionEnd: return record.region_count != 0;
    case RecordKind::kResume: return record.region_count == 2;
    case RecordKind::kLane: return record.region_count == 3;
    case RecordKind::kInLane: return record.region_count == 0;
  }
  return false;
}

// A lane is filled only once the stream is durable up to it.
Lsn durable_before(const Record& record) {
  return record.kind == RecordKind::kInLane ? record.position : record.durable;
}

}  // namespace

const Record* whole_record(std::span<const std::byte> bytes, uint64_t generation) {
  const auto* record = reinterpret_cast<const Record*>(bytes.data());
  // A writer may be filling this slot, so the sizes that were checked are the ones to use.
  const Record header = *record;
  if (!fits(header, bytes.size())) return nullptr;
  const std::span regions(reinterpret_cast<const RegionId*>(record + 1), header.region_count);
  const auto changes = bytes.subspan(sizeof header + regions.size_bytes(), header.changes_size);
  const uint64_t expected = record_checksum(header, regions, checksum(changes), generation);
  return header.checksum == expected && well_formed(changes) ? record : nullptr;
}

LogReader::~LogReader() {
  if (!file_.empty()) os::unmap_private(file_.data(), file_.size());
}

bool LogReader::open(const os::File& log, bool copy, Error& error, size_t used_size) {
  const long whole_size = log.is_open() ? log.size() : 0;
  if (!directory_.check(whole_size, "read", FileId::kLog, error)) return false;
  const size_t size = std::min<size_t>(whole_size, kMaxLogSize);
  if (size == 0) return true;
  file_ = {static_cast<std::byte*>(os::map_private(size)), size};
  mapped_ =
      !copy && !os::failed(log.map(address_of(file_.data()), size, PROT_READ, MAP_SHARED | MAP_FIXED, 0));
  os::sys(SYS_madvise, file_.data(), size, MADV_DONTFORK);
  long unread = 0;
  for (size_t slot = 0; slot < std::min(size, used_size); slot += kLogSegmentSize)
    unread = std::min(unread, read_slot(log, slot));
  std::ranges::sort(segments_, {}, &LogSegment::number);
  return directory_.check(unread, "read", FileId::kLog, error);
}

// Touching a mapping would answer a bad sector, or a hole on a full tmpfs, with SIGBUS. So the kernel is
// asked to read it first, and if it cannot, or is older than 5.14, a copy takes the mapping's place.
long LogReader::load(const os::File& log, ByteRange range) {
  range = range.whole_pages() & ByteRange{0, align_up(file_.size(), kPageSize)};
  std::byte* memory = &file_[range.begin];
  if (mapped_ && os::sys(SYS_madvise, memory, range.size(), MADV_POPULATE_READ) == 0) return 0;
  if (mapped_) {
    const long result = os::sys(SYS_mmap, memory, range.size(), PROT_READ | PROT_WRITE,
                                MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0);
    if (os::failed(result)) os::fatal("cannot map the log (see vm.max_map_count): ", os::Errno{result});
  }
  return log.read_padded(memory, range.size(), range.begin);
}

// Stale slots are harmless here: every record is checked against the position that it is read for.
long LogReader::read_slot(const os::File& log, size_t slot) {
  const ByteRange whole = ByteRange::sized(slot, kLogSegmentSize);
  const uint64_t oldest = directory_.superblock().anchor.segment();
  // Slots are used from the first on, and the rest were only reserved. Reading those would fill the page
  // cache with their zeros, and they would no longer show as holes.
  const bool is_hole = log.from_next_data(whole).empty();
  if (is_hole && found_blank_slot_) return 0;
  Record first{};
  long result = log.read_padded(&first, sizeof first, slot);
  if (result == 0 && first.checksum == 0 && is_hole) return found_blank_slot_ = true, 0;
  if (result == 0 && first.position.segment() < oldest && fits(first, kLogSegmentSize) &&
      load(log, ByteRange::sized(slot, first.size())) == 0) {
    const Record* record = valid_record(slot);
    if (record != nullptr && record->position.segment() < oldest) return 0;
  }
  result = load(log, whole);
  // A slot whose first record is damaged may still hold proof that it was durable. Its other records may be
  // of an earlier tenant.
  if (const Record* live =
          find_in_slot(slot, [&](const Record& record) { return record.position.segment() >= oldest; })) {
    segments_.push_back({live->position.segment(), slot});
    return result;
  }
  os::sys(SYS_madvise, &file_[slot], std::min(kLogSegmentSize, file_.size() - slot), MADV_DONTNEED);
  return result;
}

const Record* LogReader::valid_record(size_t offset) const {
  if (offset + sizeof(Record) > file_.size()) return nullptr;
  const size_t room = std::min(file_.size() - offset, kLogSegmentSize - offset % kLogSegmentSize);
  const auto* record = reinterpret_cast<const Record*>(&file_[offset]);
  if (room < sizeof(Record) || record->position.offset() != offset % kLogSegmentSize) return nullptr;
  return whole_record(file_.subspan(offset, room), directory_.superblock().generation);
}

// The first valid record from the offset to the end of its slot.
const Record* LogReader::next_valid_record(size_t offset) const {
  const size_t end = std::min(align_up(offset + 1, kLogSegmentSize), file_.size());
  for (; offset < end; offset += sizeof(uint64_t)) {
    while (offset % kPageSize == 0 && offset + kPageSize < end && os::is_zero(&file_[offset], kPageSize))
      offset += kPageSize;
    if (const Record* record = valid_record(offset)) return record;
  }
  return nullptr;
}

template <class Test>
const Record* LogReader::find_in_slot(size_t offset, Test passes) const {
  for (const size_t slot = offset / kLogSegmentSize; offset / kLogSegmentSize == slot;) {
    const Record* record = next_valid_record(offset);
    if (record == nullptr || passes(*record)) return record;
    offset = slot * kLogSegmentSize + record->position.offset() + record->size();
  }
  return nullptr;
}

const LogReader::LogSegment* LogReader::find_segment(uint64_t number) const {
  const LogSegment* segment = std::ranges::lower_bound(segments_, number, {}, &LogSegment::number);
  return segment != segments_.end() && segment->number == number ? segment : nullptr;
}

const Record* LogReader::record_at(Lsn position) const {
  const LogSegment* segment = find_segment(position.segment());
  const Record* record = segment == nullptr ? nullptr : valid_record(segment->offset + position.offset());
  if (record != nullptr && record->position == position) return record;
  return spare_ == nullptr ? nullptr : spare_->record_at(position);
}

size_t LogReader::offset_of(const Record& record) const {
  const size_t offset = address_of(&record) - address_of(file_.data());
  return offset < file_.size() ? offset : spare_->offset_of(record);
}

const Record* LogReader::record_following(Lsn end) const {
  if (const Record* record = record_at(end)) return record;
  for (const size_t unit : {kLogBlockSize, kLogSegmentSize}) {
    const Record* record = record_at({align_up(end.bytes, unit)});
    if (record != nullptr && record->kind == RecordKind::kResume && record->regions()[0] == end.bytes)
      return record;
  }
  return nullptr;
}

void LogReader::walk(Lsn limit, Records& records) {
  const Superblock& superblock = directory_.superblock();
  known_durable_ = superblock.durable;
  known_size_ = superblock.log_size;
  if (const Record* anchor = spare_ == nullptr ? nullptr : record_at(superblock.anchor);
      anchor != nullptr && anchor->position < superblock.head)
    walked_.push_back(anchor);
  for (end_ = superblock.head; end_ < limit;) {
    const Record* record = record_following(end_);
    if (record == nullptr || record->next() <= end_ || record->kind == RecordKind::kInLane) break;
    const bool is_lane = record->kind == RecordKind::kLane;
    if (is_lane && !add_lane(*record)) break;
    if (spare_ != nullptr) walked_.push_back(record);
    if (record->kind == RecordKind::kResume) {
      known_size_ = std::max(known_size_, record->regions()[1]);
    } else if (!is_lane) {
      if (!lanes_.empty() && !read_ended_lanes(*record, records)) return;
      if (record->kind != RecordKind::kLanesEnd) records.push_back(record);
    }
    // The last record of each open lane may not be.
    if (lanes_.size() <= (is_lane ? 1 : 0)) known_durable_ = std::max(known_durable_, record->durable);
    end_ = record->next() + (is_lane ? record->regions()[0] : 0);
  }
  if (!lanes_.empty()) read_open_lanes(end_ < limit && was_durable(end_), records);
}

bool LogReader::was_durable(Lsn gap) const {
  if (spare_ != nullptr && spare_->was_durable(gap)) return true;
  return gap < known_durable_ || std::ranges::any_of(segments_, [&](const LogSegment& segment) {
           return segment.number >= gap.segment() &&
                  find_in_slot(segment.offset + (segment.number == gap.segment() ? gap.offset() : 0),
                               [&](const Record& record) { return durable_before(record) > gap; }) != nullptr;
         });
}

bool LogReader::read_pending(Records& records, Error& error) {
  const Superblock& superblock = directory_.superblock();
  if (superblock.pending_size == 0) return true;
  const FileId id = kPendingFiles[superblock.pending_file];
  os::File file;
  if (!directory_.open_file(id, true, file, error)) return false;
  if (static_cast<uint64_t>(std::max(file.size(), 0L)) < superblock.pending_size) {
    return directory_.damaged(id, error, "it is too short");
  }
  pending_.resize(superblock.pending_size);
  if (!directory_.check(file.read_padded(pending_.begin(), pending_.size(), 0), "read", id, error))
    return false;
  if (checksum({pending_.begin(), pending_.size()}) != superblock.pending_checksum) {
    return directory_.damaged(id, error, "it does not match its checksum");
  }
  for (size_t offset = 0; offset < pending_.size(); offset += records.back()->size()) {
    const auto* record = reinterpret_cast<const Record*>(&pending_[offset]);
    if (!fits(*record, pending_.size() - offset) || !well_formed(record->changes())) {
      return directory_.damaged(id, error, "a record is malformed");
    }
    records.push_back(record);
  }
  return has_pending_ = true;
}

bool LogReader::report_gap(Error& error) const {
  return directory_.damaged(FileId::kLog, error, "the record at ", end_.bytes, " is unreadable");
}

bool LogReader::read_until(Lsn end, Records& records, Error& error) {
  walk(end, records);
  return end_ >= end || report_gap(error);
}

bool LogReader::read_all(Records& records, Error& error) {
  walk({UINT64_MAX}, records);
  if (std::max(file_.size(), spare_ == nullptr ? 0 : spare_->file_.size()) < known_size_)
    return directory_.damaged(FileId::kLog, error, "it has ", file_.size(), " of its ", known_size_,
                              " bytes");
  const Superblock& superblock = directory_.superblock();
  const bool is_wiped =
      superblock.log_size != 0 && end_ == superblock.head && record_at(superblock.anchor) == nullptr;
  return (!is_wiped && !has_damaged_lane_ && !was_durable(end_)) || report_gap(error);
}

bool LogReader::rewrite_tail(const os::File& log, Error& error) const {
  // Writing a file from its own mapping copies a page onto itself, and can stall in the kernel.
  const os::ScopedArray<std::byte> copy(kLogSegmentSize);
  for (Lsn from = known_durable_, to; from < end_; from = to) {
    to = std::min(end_, Lsn{align_up(from.bytes + 1, kLogSegmentSize)});
    const LogSegment* segment = find_segment(from.segment());
    if (segment == nullptr) continue;
    const ByteRange range =
        ByteRange::sized(segment->offset + from.offset(), to - from) & ByteRange{0, file_.size()};
    if (range.empty()) continue;
    std::memcpy(copy.begin(), &file_[range.begin], range.size());
    if (!directory_.check(log.write_at(copy.begin(), range.size(), range.begin), "write", FileId::kLog,
                          error))
      return false;
  }
  return true;
}

long LogReader::write_lacking(const LogReader& target, const os::File& log, bool tail,
                              size_t& lacking) const {
  std::span<const std::byte> run;
  size_t run_offset = 0;
  for (const Record* record : walked_) {
    const std::span bytes(reinterpret_cast<const std::byte*>(record), record->size());
    const size_t offset = offset_of(*record);
    // Padding may never have been written.
    const bool is_there =
        offset + bytes.size() <= target.file_.size() &&
        std::memcmp(record, &target.file_[offset], bytes.size() - record->padding * sizeof(uint64_t)) == 0;
    const bool is_in_tail = tail && record->position >= known_durable_;
    if (is_there && !is_in_tail) continue;
    lacking += is_in_tail ? 0 : 1;
    if (run.data() + run.size() != bytes.data() || run_offset + run.size() != offset) {
      if (const long result = log.write_at(run.data(), run.size(), run_offset); result != 0) return result;
      run = bytes.first(0);
      run_offset = offset;
    }
    run = {run.data(), run.size() + bytes.size()};
  }
  return log.write_at(run.data(), run.size(), run_offset);
}

}  // namespace nv::store

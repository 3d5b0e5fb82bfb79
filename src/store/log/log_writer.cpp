#include "store/log/log_writer.h"

#include "os/atomic.h"
#include "store/checksum.h"

namespace nv::store {
namespace {

// Above this, one write costs less than the faults that a mapping takes after each sync.
constexpr size_t kLargestMappedWrite = 8 * kKiB;
constexpr size_t kLongestShortSync = 32 * kKiB;
// By then, unwritten blocks have cost about as much as zeroing a segment does.
constexpr uint64_t kManyShortSyncs = 32;

}  // namespace

LogWriter::Pause::Pause(LogWriter& log) : log_(log), locked_(log.lock_politely()) {
  if (locked_) log.check(log.files_.drain());
}

LogWriter::Pause::~Pause() {
  if (locked_) log_.unlock();
}

long LogWriter::start(Mirrors& mirrors, uint64_t generation, ByteRange mapping, std::optional<Pmem> pmem) {
  files_.start(mirrors, mapping);
  generation_ = generation;
  resume(0, Reach::kDescriptor, true);
  if (const long result = error() != 0 ? error() : files_.sync(); result != 0) return result;
  durable_ = tail();
  durable_size_ = kLogSegmentSize;
  sealed_ = !pmem;
  settled_ = tail();
  files_.use_pmem(pmem);
  return 0;
}

void LogWriter::stop_buffering() {
  if (!files_.may_buffer()) return;
  const Pause pause(*this);
  files_.stop_buffering();
}

void LogWriter::lock() {
  lock_beside_lanes();
  close_lanes();
}

void LogWriter::lock_beside_lanes() {
  lock_.lock();
  if (!stopped_.load(std::memory_order_relaxed)) return;
  lock_.unlock();
  os::sleep_for_ever();
}

// Never sleeps on the lock, so that its holder need make no system call to wake anybody. Once the log is
// stopped, a holder may be killed.
bool LogWriter::lock_politely() {
  for (int attempt = 1; !stopped_; ++attempt) {
    if (lock_.try_lock()) return true;
    attempt % 256 == 0 ? os::sleep_for(20us) : arch::relax();
  }
  return false;
}

void LogWriter::stop() {
  lock();
  check(files_.drain());
  stopped_ = true;
  unlock();
}

void LogWriter::fail(long error) {
  long none = 0;
  error_.compare_exchange_strong(none, error == -ENOSPC || error == -EDQUOT ? -ENOSPC : -EIO);
  synced_.notify();
}

bool LogWriter::check(long result) {
  if (os::failed(result)) fail(result);
  return !os::failed(result);
}

ByteRange LogWriter::next_in_memory(size_t most) const {
  const size_t offset = tail().offset();
  if (!files_.is_in_memory() || offset == 0) return {};
  return ByteRange::sized(files_.first_mapping() + slot_ * kLogSegmentSize + offset,
                          std::min(most, kLogSegmentSize - offset));
}

void LogWriter::write_out() {
  constexpr size_t kStep = 4 * kLogSegmentSize;
  for (Lsn written = durable(); tail() - written > kStep && error() == 0;) {
    written = tail();
    for (size_t offset = 0, end = std::min(used_size(), file_size()); offset < end; offset += kStep)
      check(files_.write_out(ByteRange::sized(offset, kStep)));
  }
}

void LogWriter::note_slots(size_t slots) { os::raise_to(slot_count_, slots); }

void LogWriter::reserve(size_t size) {
  size = std::min(align_up(size, kLogSegmentSize), files_.largest_size());
  const size_t have = slot_count_ * kLogSegmentSize;
  if (size <= have || stopped_ || reserving_failed_) return;
  // The image needs the disk more.
  size = std::min(size, have + align_down(files_.free_space() / 16, kLogSegmentSize));
  if (size == have) return;
  reserving_failed_ = !files_.try_to_reserve({have, size});
  if (!reserving_failed_) note_slots(size / kLogSegmentSize);
}

// The lowest free slot is the likeliest to be in the page cache.
bool LogWriter::enter_segment(uint64_t segment) {
  const uint64_t oldest = oldest_segment_;
  size_t slot = 0;
  while (slot < slot_count_ && tenants_[slot] > oldest) ++slot;
  const ByteRange bytes = ByteRange::sized(slot * kLogSegmentSize, kLogSegmentSize);
  if (slot >= slot_count_) {
    if (!check(bytes.end > files_.largest_size() ? -ENOSPC : files_.allocate(bytes))) return false;
    note_slots(slot + 1);
  }
  // Syncing a block that was only reserved commits the file system's journal too, which takes as long again.
  // And where the log fills fast, one write takes the page cache's memory for a third of what records would.
  const bool fills_fast = !files_.is_in_memory() && tail() - last_sealed_ >= kLogSegmentSize / 2;
  if (tenants_[slot] == 0 && (syncs_often() || fills_fast) && !check(files_.write_zeros(bytes))) return false;
  tenants_[slot] = static_cast<uint32_t>(segment + 1);
  slot_ = slot;
  if (segment == 0 || bytes.end > used_size_) used_size_ = bytes.end;
  return true;
}

bool LogWriter::syncs_often() const {
  return short_syncs_ >= kManyShortSyncs && tail() - last_sealed_ <= kLongestShortSync;
}

void LogWriter::release(const Superblock& superblock) {
  head_ = superblock.head;
  oldest_segment_ = superblock.anchor.segment();
}

long LogWriter::wipe_released() {
  {
    const Pause pause(*this);
    for (size_t slot = 0; slot < slot_count_ && error() == 0; ++slot) {
      if (tenants_[slot] == 0 || tenants_[slot] > oldest_segment_) continue;
      check(files_.write_zeros(ByteRange::sized(slot * kLogSegmentSize, kLogSegmentSize)));
      tenants_[slot] = 0;
    }
  }
  if (error() == 0) check(files_.sync());
  return error();
}

long LogWriter::leave_segment() {
  {
    const os::Locked locked(*this);
    resume(kLogSegmentSize, Reach::kDescriptor, true);
    append(RecordKind::kChanges, {}, {{}, checksum({}), Reach::kDescriptor});
  }
  return sync();
}

size_t LogWriter::write_record(Lsn position, RecordKind kind, std::span<const RegionId> regions,
                               Payload payload) {
  if (error() != 0 || (position.offset() == 0 && !enter_segment(position.segment()))) return 0;
  Record header{0,
                position,
                durable(),
                static_cast<uint32_t>(payload.changes.size()),
                static_cast<uint16_t>(regions.size()),
                kind,
                0};
  if (on_pmem())
    header.padding = (align_up(header.next().bytes, kLineSize) - header.next().bytes) / sizeof(uint64_t);
  header.checksum = record_checksum(header, regions, payload.checksum, generation_);
  const size_t offset = slot_ * kLogSegmentSize + header.position.offset();
  const LogFiles::Parts parts{std::as_bytes(std::span(&header, 1)), std::as_bytes(regions), payload.changes};
  if (on_pmem()) {
    check(files_.write_to_pmem(parts, offset, header.size(), payload.reach == Reach::kHidden));
    if (error() != 0) return 0;
    durable_.store(header.next(), std::memory_order_release);
    if (!has_lanes_) settled_.store(header.next(), std::memory_order_release);
    if (position.offset() == 0) durable_size_ = std::max(durable_size(), (slot_ + 1) * kLogSegmentSize);
  } else {
    check(files_.write(
        parts, offset,
        payload.reach == Reach::kMapping && header.size() <= kLargestMappedWrite && !syncs_often()));
  }
  tail_.store(header.next(), std::memory_order_release);
  return header.size();
}

// Moves the tail to where there is room, and nothing has been synced.
void LogWriter::resume(size_t room, Reach reach, bool always) {
  const RegionId words[] = {tail().bytes, durable_size()};
  const Lsn end = tail();
  Lsn start{align_up(end.bytes, std::exchange(sealed_, false) ? kLogBlockSize : 1)};
  if (start.offset() + sizeof(Record) + sizeof words + room > kLogSegmentSize)
    start.bytes = align_up(start.bytes, kLogSegmentSize);
  if (start != end || always) write_record(start, RecordKind::kResume, words, {{}, checksum({}), reach});
}

size_t LogWriter::append(RecordKind kind, std::span<const RegionId> regions, Payload payload) {
  if (has_closed_lanes_) end_lanes(payload.reach);
  resume(sizeof(Record) + regions.size_bytes() + payload.changes.size(), payload.reach, false);
  const size_t size = write_record(tail(), kind, regions, payload);
  appended_.store(tail(), std::memory_order_release);
  return size;
}

void LogWriter::sync_as_leader() {
  if (!lock_politely()) return;
  check(files_.drain());
  sealed_ = true;
  const Lsn end = tail();
  short_syncs_ = end - durable() <= kLongestShortSync ? short_syncs_ + 1 : 0;
  last_sealed_ = end;
  // The first segment was entered before anything was known of the syncs; see enter_segment().
  if (short_syncs_ == kManyShortSyncs && end.segment() == 0 && !files_.is_in_memory())
    check(files_.write_zeros({align_up(end.bytes, kLogBlockSize), kLogSegmentSize}));
  const size_t size = slot_count_ * kLogSegmentSize;
  unlock();
  // A failed sync may drop the dirty pages and let the next one succeed, so a failure is final.
  check(files_.sync());
  ++syncs_;
  if (error() != 0) return;
  durable_size_ = size;
  durable_ = end;
  // Without a record that knows of this sync, damage to what it covered would pass for a torn tail. If others
  // are appending, they write one, and would have to wait for this system call.
  if (tail() != end || !lock_politely()) return;
  resume(0, Reach::kDescriptor, true);
  unlock();
}

long LogWriter::sync() {
  for (const Lsn end = appended_.load();;) {
    const uint32_t ticket = synced_.ticket();
    if (error() != 0) return error();
    if (durable() >= end) return 0;
    if (stopped_) return -ECANCELED;
    if (syncing_.exchange(true)) {
      synced_.wait(ticket, 20ms);
      continue;
    }
    sync_as_leader();
    syncing_ = false;
    synced_.notify();
  }
}

}  // namespace nv::store

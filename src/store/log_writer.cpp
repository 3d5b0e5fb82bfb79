#include "store/log_writer.h"

#include <sys/mman.h>

#include <cstring>

#include "store/checksum.h"

namespace nv::store {
namespace {

// Above this, one write costs less than the faults that a mapping takes after each sync.
constexpr size_t kLargestMappedWrite = 8 * kKiB;
constexpr size_t kLongestShortSync = 32 * kKiB;

// It lies on the writer's stack, since other threads may have no right to see what it holds.
struct alignas(kLineSize) Staging {
  std::byte bytes[kPageSize];

  // Pads with zeros up to `size`.
  std::span<const std::byte> gather(std::span<const std::span<const std::byte>> parts, size_t size) {
    std::byte* end = bytes;
    for (const auto& part : parts) end = std::ranges::copy(part, end).out;
    std::fill(end, bytes + size, std::byte{0});
    return {bytes, size};
  }
};

}  // namespace

long LogWriter::start(const os::File& file, uint64_t generation, ByteRange mapping,
                      std::optional<Pmem> pmem) {
  file_ = &file;
  generation_ = generation;
  mapping_ = mapping;
  resume(0, Reach::kDescriptor, true);
  if (const long result = error() != 0 ? error() : file.sync(); result != 0) return result;
  durable_ = tail();
  durable_size_ = kSegmentSize;
  sealed_ = !pmem;
  pmem_ = pmem;
  return 0;
}

long LogWriter::map() const {
  constexpr int kProtection = PROT_READ | PROT_WRITE;
  long result = -EOPNOTSUPP;
  // MAP_SYNC makes the file's own metadata durable before a store to it can succeed.
  if (on_pmem() && is_dax(*file_)) {
    result = file_->map(mapping_.begin, mapping_.size(), kProtection,
                        MAP_SHARED_VALIDATE | MAP_SYNC | MAP_FIXED, 0);
  } else {
    result = file_->map(mapping_.begin, mapping_.size(), kProtection, MAP_SHARED | MAP_FIXED, 0);
  }
  if (os::failed(result)) return result;
  os::sys(SYS_madvise, mapping_.begin, mapping_.size(), MADV_DONTDUMP);
  return 0;
}

void LogWriter::lock() {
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
    attempt % 256 == 0 ? os::sleep_for(20us) : __builtin_ia32_pause();
  }
  return false;
}

void LogWriter::stop() {
  lock();
  stopped_ = true;
  unlock();
}

void LogWriter::fail(long error) {
  long none = 0;
  error_.compare_exchange_strong(none, error == -ENOSPC || error == -EDQUOT ? -ENOSPC : -EIO);
  synced_.notify();
}

void LogWriter::note_slots(size_t slots) {
  size_t count = slot_count_;
  while (count < slots && !slot_count_.compare_exchange_weak(count, slots)) {
  }
}

// Unlike File::allocate, this never falls back on writing zeros, which would race with an append.
void LogWriter::reserve(size_t size) {
  size = std::min(align_up(size, kSegmentSize), align_down(mapping_.size(), kSegmentSize));
  const size_t have = slot_count_ * kSegmentSize;
  if (size <= have || stopped_ || reserving_failed_) return;
  // The image needs the disk more.
  size = std::min(size, have + align_down(file_->free_space() / 16, kSegmentSize));
  if (size == have) return;
  reserving_failed_ = file_->call(SYS_fallocate, 0, have, size - have) != 0;
  if (!reserving_failed_) note_slots(size / kSegmentSize);
}

// The lowest free slot is the likeliest to be in the page cache.
bool LogWriter::enter_segment(uint64_t segment) {
  const uint64_t oldest = oldest_segment_;
  size_t slot = 0;
  while (slot < slot_count_ && tenants_[slot] > oldest) ++slot;
  if (slot >= slot_count_) {
    const ByteRange bytes = ByteRange::sized(slot * kSegmentSize, kSegmentSize);
    if (const long result = bytes.end > mapping_.size() ? -ENOSPC : file_->allocate(bytes);
        os::failed(result)) {
      fail(result);
      return false;
    }
    note_slots(slot + 1);
  }
  // Syncing a block that was only reserved commits the file system's journal too, which takes as long again.
  if (tenants_[slot] == 0 && syncs_often()) {
    if (const long result = file_->write_zeros(ByteRange::sized(slot * kSegmentSize, kSegmentSize));
        os::failed(result))
      return fail(result), false;
  }
  tenants_[slot] = static_cast<uint32_t>(segment + 1);
  slot_ = slot;
  return true;
}

bool LogWriter::syncs_often() const {
  return short_syncs_ >= 64 && tail() - last_sealed_ <= kLongestShortSync;
}

void LogWriter::release(const Superblock& superblock) {
  head_ = superblock.head;
  oldest_segment_ = superblock.anchor.segment();
}

void LogWriter::write_to_file(Parts parts, size_t offset, bool mapped) {
  if (mapped) {
    for (const auto& part : parts)
      file_->store_at(mapping_.begin, part, std::exchange(offset, offset + part.size()));
    return;
  }
  Staging staging;
  if (const size_t size = parts[0].size() + parts[1].size() + parts[2].size(); size <= sizeof staging)
    parts = {staging.gather(parts, size)};
  for (const auto& part : parts) {
    if (const long result = file_->write_at(part.data(), part.size(), offset); os::failed(result))
      return fail(result);
    offset += part.size();
  }
}

// Whole cache lines bypass the cache, and need no flush that would evict the next record's line.
void LogWriter::write_to_pmem(Parts parts, size_t offset, size_t size, bool hidden) {
  const ByteRange window = ByteRange::sized(mapping_.begin + offset, size).whole_pages();
  if (hidden && os::sys(SYS_mprotect, window.begin, window.size(), PROT_READ | PROT_WRITE) != 0)
    return fail(-EIO);
  Staging staging;
  if (size <= sizeof staging) parts = {staging.gather(parts, size)};
  for (const auto& part : parts) {
    if (!part.empty())
      pmem_->copy(at(mapping_.begin + std::exchange(offset, offset + part.size())), part.data(), part.size(),
                  Pmem::kStreamNoDrain);
  }
  pmem_->drain();
  if (hidden) os::sys(SYS_mprotect, window.begin, window.size(), PROT_NONE);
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
  const size_t offset = slot_ * kSegmentSize + header.position.offset();
  const Parts parts{std::as_bytes(std::span(&header, 1)), std::as_bytes(regions), payload.changes};
  if (on_pmem()) {
    write_to_pmem(parts, offset, header.size(), payload.reach == Reach::kHidden);
    if (error() != 0) return 0;
    durable_.store(header.next(), std::memory_order_release);
    if (position.offset() == 0) durable_size_ = std::max(durable_size(), (slot_ + 1) * kSegmentSize);
  } else {
    write_to_file(parts, offset,
                  payload.reach == Reach::kMapping && header.size() <= kLargestMappedWrite && !syncs_often());
  }
  tail_.store(header.next(), std::memory_order_release);
  return header.size();
}

// Moves the tail to where there is room, and nothing has been synced.
void LogWriter::resume(size_t room, Reach reach, bool always) {
  const RegionId words[] = {tail().bytes, durable_size()};
  const Lsn end = tail();
  Lsn start{align_up(end.bytes, std::exchange(sealed_, false) ? kLogBlockSize : 1)};
  if (start.offset() + sizeof(Record) + sizeof words + room > kSegmentSize)
    start.bytes = align_up(start.bytes, kSegmentSize);
  if (start != end || always) write_record(start, RecordKind::kResume, words, {{}, checksum({}), reach});
}

size_t LogWriter::append(RecordKind kind, std::span<const RegionId> regions, Payload payload) {
  resume(sizeof(Record) + regions.size_bytes() + payload.changes.size(), payload.reach, false);
  const size_t size = write_record(tail(), kind, regions, payload);
  appended_.store(tail(), std::memory_order_release);
  return size;
}

void LogWriter::sync_as_leader() {
  if (!lock_politely()) return;
  sealed_ = true;
  const Lsn end = tail();
  short_syncs_ = end - durable() <= kLongestShortSync ? short_syncs_ + 1 : 0;
  last_sealed_ = end;
  const size_t size = slot_count_ * kSegmentSize;
  unlock();
  // A failed sync may drop the dirty pages and let the next one succeed, so a failure is final.
  if (const long result = file_->sync(); os::failed(result)) fail(result);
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

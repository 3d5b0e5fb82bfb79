#include "store/log/log_files.h"

#include <fcntl.h>
#include <sys/mman.h>

namespace nv::store {
namespace {

using Parts = LogFiles::Parts;

// It lies on the writer's stack, since other threads may have no right to see what it holds.
struct alignas(kLineSize) Staging {
  std::byte bytes[kPageSize];

  // Pads with zeros up to `size`.
  std::span<const std::byte> gather(const Parts& parts, size_t size) {
    std::byte* end = bytes;
    // With a span's own iterators, this would go a byte at a time.
    for (const auto& part : parts) end = std::copy_n(part.data(), part.size(), end);
    std::fill(end, bytes + size, std::byte{0});
    return {bytes, size};
  }
};

size_t size_of(const Parts& parts) { return parts[0].size() + parts[1].size() + parts[2].size(); }

long write_parts(const os::File& file, const Parts& parts, size_t offset) {
  std::array<iovec, std::tuple_size_v<Parts>> vectors{};
  std::ranges::transform(parts, vectors.begin(), [](std::span<const std::byte> part) {
    return iovec{const_cast<std::byte*>(part.data()), part.size()};
  });
  return file.write_at(vectors, offset);
}

// A store that raises SIGBUS sets the flag, and then goes on into memory that leads nowhere.
bool is_still_mapped(const Mirror& mirror) {
  std::atomic_signal_fence(std::memory_order_seq_cst);
  return !mirror.unmapped;
}

}  // namespace

void LogFiles::start(Mirrors& mirrors, ByteRange mapping) {
  mirrors_ = &mirrors;
  may_buffer_ = mirrors.has_replica();
  is_on_tmpfs_ = mirrors[0].is_in_step() && mirrors[0].directory.is_in_memory();
  mapping_ =
      ByteRange::sized(mapping.begin, align_down(mapping.size() / mirrors.all().size(), kLogSegmentSize));
}

long LogFiles::map() const {
  for (const Mirror& mirror : mirrors_->all()) {
    if (!mirror.log.is_open()) continue;
    // MAP_SYNC makes the file's own metadata durable before a store to it can succeed.
    const int flags = on_pmem() && is_dax(mirror.log) ? MAP_SHARED_VALIDATE | MAP_SYNC : MAP_SHARED;
    const long result =
        mirror.log.map(mapping_of(mirror), mapping_.size(), PROT_READ | PROT_WRITE, flags | MAP_FIXED, 0);
    if (os::failed(result)) return result;
    os::sys(SYS_madvise, mapping_of(mirror), mapping_.size(), MADV_DONTDUMP);
  }
  return 0;
}

bool LogFiles::lose_mapping(Address address) const {
  if (!mirrors_->has_replica()) return false;
  (*mirrors_)[mapping_.contains(address) ? 0 : 1].unmapped = true;
  return true;
}

[[gnu::cold, gnu::noinline]] long LogFiles::leave_behind(Mirror& mirror, long result) const {
  Error error;
  mirror.directory.check(result, "write", FileId::kLog, error);
  return mirrors_->leave_behind(mirror, error) ? 0 : result;
}

template <class Step>
long LogFiles::on_each(Step step) const {
  for (Mirror& mirror : mirrors_->all()) {
    const long result = mirror.role >= Role::kJoining ? step(mirror) : 0;
    if (os::failed(result) && leave_behind(mirror, result) != 0) return result;
  }
  return 0;
}

long LogFiles::allocate(ByteRange range) const {
  return on_each([&](const Mirror& mirror) { return mirror.log.allocate(range); });
}

long LogFiles::write_zeros(ByteRange range) const {
  return on_each([&](const Mirror& mirror) { return mirror.log.write_zeros(range); });
}

long LogFiles::write_out(ByteRange range) const {
  constexpr int kAndWait = SYNC_FILE_RANGE_WAIT_BEFORE | SYNC_FILE_RANGE_WRITE | SYNC_FILE_RANGE_WAIT_AFTER;
  return on_each([&](const Mirror& mirror) {
    return mirror.log.call(SYS_sync_file_range, range.begin, range.size(), kAndWait);
  });
}

uint64_t LogFiles::free_space() const {
  uint64_t least = UINT64_MAX;
  for (const Mirror& mirror : mirrors_->all())
    least = std::min(least, mirror.is_in_step() ? mirror.log.free_space() : 0);
  return least;
}

bool LogFiles::try_to_reserve(ByteRange range) const {
  return std::ranges::all_of(mirrors_->all(), [&](const Mirror& mirror) {
    return mirror.role < Role::kJoining ||
           (mirror.log.may_grow_unwritten() &&
            mirror.log.call(SYS_fallocate, 0, range.begin, range.size()) == 0);
  });
}

bool LogFiles::store(const Mirror& mirror, const Parts& parts, size_t offset) const {
  if (!mirror.is_in_step() || mirror.unmapped) return false;
  for (const auto& part : parts)
    mirror.log.store_at(mapping_of(mirror), part, std::exchange(offset, offset + part.size()));
  return is_still_mapped(mirror);
}

long LogFiles::defer(Mirror& mirror, const Parts& parts, size_t offset) {
  if (behind_ != &mirror || buffered_.end != offset || buffered_.size() + size_of(parts) > kBufferSize) {
    if (const long result = drain(); result != 0) return result;
    behind_ = &mirror;
    buffered_ = {offset, offset};
  }
  for (const auto& part : parts) {
    std::copy_n(part.data(), part.size(), buffer_.begin() + buffered_.size());
    buffered_.end += part.size();
  }
  return 0;
}

long LogFiles::drain() {
  Mirror* mirror = std::exchange(behind_, nullptr);
  if (mirror == nullptr || mirror->role < Role::kJoining) return 0;
  const long result = mirror->log.write_at(buffer_.data(), buffered_.size(), buffered_.begin);
  return result == 0 ? 0 : leave_behind(*mirror, result);
}

void LogFiles::stop_buffering() {
  may_buffer_ = false;
  buffer_.fill({});
}

long LogFiles::write(Parts parts, size_t offset, bool mapped) {
  for (size_t first = 0; mapped && (may_buffer_ || !mirrors_->has_replica()) && first < 2; ++first) {
    if (!store((*mirrors_)[first], parts, offset)) continue;
    Mirror& other = (*mirrors_)[1 - first];
    return other.role >= Role::kJoining ? defer(other, parts, offset) : 0;
  }
  if (const long result = drain(); result != 0) return result;
  Staging staging;
  if (size_of(parts) <= sizeof staging) parts = {staging.gather(parts, size_of(parts))};
  return on_each([&](const Mirror& mirror) { return write_parts(mirror.log, parts, offset); });
}

// Whole cache lines bypass the cache, and need no flush that would evict the next record's line.
long LogFiles::write_to_pmem(Parts parts, size_t offset, size_t size, bool hidden) {
  const auto protect = [&](const Mirror& mirror, int protection) {
    const ByteRange window = ByteRange::sized(mapping_of(mirror) + offset, size).whole_pages();
    return !hidden || os::sys(SYS_mprotect, window.begin, window.size(), protection) == 0;
  };
  Staging staging;
  if (size <= sizeof staging) parts = {staging.gather(parts, size)};
  const long result = on_each([&](const Mirror& mirror) -> long {
    if (!mirror.unmapped) {
      if (!protect(mirror, PROT_READ | PROT_WRITE)) return -EIO;
      for (Address to = mapping_of(mirror) + offset; const auto& part : parts) {
        if (!part.empty())
          pmem_->copy(at(std::exchange(to, to + part.size())), part.data(), part.size(),
                      Pmem::kStreamNoDrain);
      }
      protect(mirror, PROT_NONE);
    }
    if (is_still_mapped(mirror)) return 0;
    const long written = write_parts(mirror.log, parts, offset);
    return written != 0 ? written : mirror.log.sync();
  });
  pmem_->drain();
  return result;
}

// The second mirror's disk gets its blocks while the first is awaited.
long LogFiles::sync() const {
  if (mirrors_->both_in_step()) (*mirrors_)[1].log.call(SYS_sync_file_range, 0, 0, SYNC_FILE_RANGE_WRITE);
  if (const long result = on_each([](const Mirror& mirror) { return mirror.log.sync(); }); result != 0)
    return result;
  // Whoever takes the lock after this will find what has been synced.
  Error error;
  return mirrors_->check_locks(error) ? 0 : -EIO;
}

}  // namespace nv::store

// How the log's bytes reach its file on each mirror.
//
// One mirror gets a record at once, so that it survives a kill. For the other, records gather in a buffer and
// are written many at a time, and always before a sync. They come from the writer's memory, never from the
// first mirror's file, so either file may fail at any moment.
#pragma once

#include "store/log/pmem.h"
#include "store/replica/mirrors.h"

namespace nv::store {

// Those that return a number give 0, or an error once no mirror is left. They need the log's lock, unless
// they are const.
class LogFiles {
 public:
  using Parts = std::array<std::span<const std::byte>, 3>;

  void start(Mirrors& mirrors, ByteRange mapping);
  void use_pmem(std::optional<Pmem> pmem) { pmem_ = pmem; }
  bool on_pmem() const { return pmem_.has_value(); }
  const Pmem& pmem() const { return *pmem_; }
  bool is_in_memory() const { return on_pmem() || is_on_tmpfs_; }
  Address first_mapping() const { return mapping_.begin; }
  size_t largest_size() const { return mapping_.size(); }
  long map() const;
  // For SIGBUS at an address in the mapping. Returns whether the log can go on, through the file's
  // descriptor.
  bool lose_mapping(Address address) const;

  long allocate(ByteRange range) const;
  long write_zeros(ByteRange range) const;
  long write_out(ByteRange range) const;
  // None while a mirror is out, which would need as much to catch up.
  uint64_t free_space() const;
  // Unlike allocate(), this never falls back on writing zeros, which would race with an append.
  bool try_to_reserve(ByteRange range) const;

  long write(Parts parts, size_t offset, bool mapped);
  // Durable on return. With `hidden`, the mapping is PROT_NONE before and after.
  long write_to_pmem(Parts parts, size_t offset, size_t size, bool hidden);
  long drain();
  // After drain(): wipes the buffer, which any thread can read, and does without it from now on.
  void stop_buffering();
  bool may_buffer() const { return may_buffer_; }
  // Covers what has been drained.
  long sync() const;

 private:
  // Larger ones save little, and hold up the writer that fills them for longer.
  static constexpr size_t kBufferSize = 128 * kKiB;

  template <class Step>
  long on_each(Step step) const;
  long leave_behind(Mirror& mirror, long result) const;
  Address mapping_of(const Mirror& mirror) const {
    return mapping_.begin + mirrors_->index_of(mirror) * mapping_.size();
  }
  bool store(const Mirror& mirror, const Parts& parts, size_t offset) const;
  long defer(Mirror& mirror, const Parts& parts, size_t offset);

  Mirrors* mirrors_ = nullptr;
  ByteRange mapping_;  // The first mirror's. The other's follows it.
  std::optional<Pmem> pmem_;
  bool is_on_tmpfs_ = false;
  std::atomic<bool> may_buffer_{false};

  alignas(kLineSize) Mirror* behind_ = nullptr;
  ByteRange buffered_;  // Of that mirror's file.
  std::array<std::byte, kBufferSize> buffer_{};
};

}  // namespace nv::store

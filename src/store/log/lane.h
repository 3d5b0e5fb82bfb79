// A lane: a stretch of a log on persistent memory, in which one thread appends without the log's lock.
//
// A record there is durable before its thread unlocks, so nothing that follows from it can survive without
// it. All that recovery still needs is the order of records that have the same bytes, and the kernel's
// monotonic clock gives that with no write that threads share.
#pragma once

#include <atomic>

#include "store/format.h"
#include "store/log/pmem.h"

namespace nv::store {

// Processors fetch lines in pairs.
class alignas(2 * kLineSize) Lane {
 public:
  static constexpr size_t kLargestSize = 64 * kKiB;

  // What a record takes, if it has this many bytes of changes.
  static constexpr size_t room_for(size_t changes) { return align_up(sizeof(Record) + changes, kLineSize); }

  // Its locked instruction also makes the thread's stores visible before it reads the clock.
  void lock() {
    if (is_locked_.exchange(true)) [[unlikely]] {
      lock_contended();
    }
  }
  void unlock() { is_locked_.store(false, std::memory_order_release); }

  // The rest needs that lock. Opening and closing need the log's too, which alone is enough for looking.
  void open(Lsn begin, ByteRange memory, const Pmem& pmem, uint64_t generation);
  // While no other lane is open, its records need no clock, and all get this time. 0 ends that.
  void set_lone_time(uint64_t time) { lone_time_ = time; }
  bool is_alone() const { return lone_time_ != 0; }
  void close() { end_.store({}, std::memory_order_relaxed); }
  bool is_open() const { return end_.load(std::memory_order_relaxed) != Lsn{}; }
  bool has_room(size_t room) const { return next() + room <= end_.load(std::memory_order_relaxed); }
  Lsn begin() const { return begin_; }
  Lsn next() const { return next_.load(std::memory_order_relaxed); }
  ByteRange memory() const { return memory_; }

  // Call it before reading the values for a record. Those then include the stores of every other lane's
  // records whose time is no later.
  uint64_t take_time() const { return is_alone() ? lone_time_ : take_time(pmem_); }
  static uint64_t take_time(const Pmem& pmem);
  // The buffer has room for a header, then the changes, and room to pad them. Returns the bytes written.
  size_t append(std::byte* buffer, size_t changes_size, uint64_t time);
  // After that, and before unlocking.
  void make_durable() const { pmem_.drain(); }

 private:
  void lock_contended();

  std::atomic<bool> is_locked_{false};
  std::atomic<Lsn> next_{};
  std::atomic<Lsn> end_{};
  Lsn begin_;
  ByteRange memory_;
  uint64_t generation_ = 0;
  Pmem pmem_{};
  uint64_t lone_time_ = 0;
};

}  // namespace nv::store

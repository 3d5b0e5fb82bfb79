// Appending to the redo log, and making it durable.
//
// One LogWriter serves every thread, from memory that they share. A record is in the kernel's hands when
// append() returns, so it survives a kill; it survives a power failure once sync() has covered it.
#pragma once

#include "store/log/lane.h"
#include "store/log/log_files.h"

namespace nv::store {

// How a writer reaches the log's file.
enum class Reach : uint8_t {
  kMapping,
  kDescriptor,  // Except on persistent memory, where it has the mapping.
  kHidden,      // The same, but the mapping is PROT_NONE, and is opened for each record.
};

// Changes, and the checksum that their writer took before its turn came.
struct Payload {
  std::span<const std::byte> changes;
  uint64_t checksum = 0;
  Reach reach = Reach::kMapping;
};

class LogWriter {
 public:
  static constexpr size_t kMaxChangesSize = 256 * kKiB;

  // Keeps appends out, with every mirror's file up to date.
  class [[nodiscard]] Pause : os::Pinned {
   public:
    explicit Pause(LogWriter& log);
    ~Pause();

   private:
    LogWriter& log_;
    bool locked_;
  };

  // The files must be empty, and get their first segment and record, durably. Each process that appends must
  // map them at `mapping`, for all of that range. Returns 0 or an error.
  long start(Mirrors& mirrors, uint64_t generation, ByteRange mapping, std::optional<Pmem> pmem);
  long map() const { return files_.map(); }
  // See LogFiles.
  bool lose_mapping(Address address) const { return files_.lose_mapping(address); }
  void stop_buffering();

  // Whoever holds the lock has the log's tail, and no lane is open. After stop(), lock() never returns.
  void lock();
  void unlock() { lock_.unlock(); }
  void stop();

  // Needs the lock. Returns the bytes written, or 0 if the log has failed.
  size_t append(RecordKind kind, std::span<const RegionId> regions, Payload payload);

  // For a commit that depends on nothing, by a thread that can reach the mapping. Returns the thread's lane,
  // locked, with that much room. If there can be none, it takes the log's lock instead.
  Lane* lock_lane(size_t thread, size_t room);
  // After that, with the log's lock. `is_independent` says that commits will need nothing of each other until
  // somebody calls lock(). Lanes open once that has been so for a while.
  void note_commit(bool is_independent, size_t log_limit);
  // For a log that has started, in a store of format 3.
  void allow_lanes(const Mirrors& mirrors);
  bool supports_lanes() const { return supports_lanes_; }

  // Returns 0 once all that has been appended is durable. Callers that overlap share one sync.
  long sync();
  // Brings a long backlog to the disk in short steps, and makes nothing durable. A process cannot end while
  // one of its threads is in a sync, and the next will then be short.
  void write_out();
  // The part of the mapping to which the next records will go, if faults there are all that it costs to
  // write. Without the lock, this may be out of date.
  ByteRange next_in_memory(size_t most) const;
  // Takes disk blocks ahead of need, so that appending makes no system call.
  void reserve(size_t size);
  // Lets the segments before the anchor's be used again.
  void release(const Superblock& superblock);
  // Zeroes the segments that have been released, durably. Returns 0 or an error.
  long wipe_released();
  // Commits a record of nothing in a new segment, so that a truncation can release all the earlier ones.
  long leave_segment();
  // From now on nothing is appended or acknowledged.
  void fail(long error);

  Lsn head() const { return head_.load(); }
  Lsn tail() const { return tail_.load(std::memory_order_acquire); }
  Lsn durable() const { return durable_.load(); }
  // The same, short of lanes that may still be filling.
  Lsn settled() const { return on_pmem() ? settled_.load() : durable(); }
  // Grows with each record.
  uint64_t progress() const;
  bool has_commits() const { return appended_.load() != Lsn{}; }
  bool is_durable() const { return appended_.load() <= durable(); }
  // How many bytes the file has for certain.
  size_t durable_size() const { return durable_size_.load(); }
  // How many bytes the file should have: 0 until it is started.
  size_t file_size() const { return slot_count_ * kLogSegmentSize; }
  // No record lies beyond this part of the file.
  size_t used_size() const { return used_size_; }
  size_t size() const {
    const Lsn first = head();
    return tail() - first;
  }
  long error() const { return error_.load(std::memory_order_relaxed); }
  bool on_pmem() const { return files_.on_pmem(); }
  uint64_t syncs() const { return syncs_.load(); }

 private:
  static constexpr size_t kMaxSlots = kMaxLogSize / kLogSegmentSize;
  // Threads share them beyond this.
  static constexpr size_t kLanes = 256;

  bool check(long result);
  void lock_beside_lanes();
  bool lock_politely();
  void note_slots(size_t slots);
  bool enter_segment(uint64_t segment);
  void resume(size_t room, Reach reach, bool always);
  size_t write_record(Lsn position, RecordKind kind, std::span<const RegionId> regions, Payload payload);
  bool syncs_often() const;
  void sync_as_leader();
  bool open_lane(Lane& lane, size_t room);
  bool join_run(Lane& lane);
  void close_lanes();
  void end_lanes(Reach reach);

  // All that an append writes lies in one line.
  alignas(kLineSize) os::Lock lock_;
  std::atomic<bool> stopped_{false};
  bool sealed_ = false;     // The tail's block has been synced, so the next record starts another.
  uint8_t first_lane_ = 0;  // Of the run.
  uint8_t independent_commits_ = 0;
  std::atomic<Lsn> tail_{};
  std::atomic<Lsn> appended_{};  // The tail, less what the log itself has added.
  std::atomic<size_t> slot_{0};  // Holds the tail's segment, unless the tail is at a segment's start.
  uint64_t short_syncs_ = 0;     // How many in a row have covered little.
  std::atomic<Lsn> durable_{};
  std::atomic<Lsn> settled_{};

  alignas(kLineSize) uint64_t generation_ = 0;
  std::atomic<long> error_{0};
  std::atomic<Lsn> head_{};
  std::atomic<uint64_t> oldest_segment_{0};
  bool supports_lanes_ = false;
  bool may_open_lanes_ = false;
  bool has_lanes_ = false;         // Since the last kLanesEnd.
  bool has_closed_lanes_ = false;  // The next record must be one.
  std::atomic<size_t> used_lanes_{0};
  size_t log_limit_ = 0;

  alignas(kLineSize) std::atomic<size_t> durable_size_{0};
  std::atomic<bool> syncing_{false};
  os::Event synced_;
  std::atomic<uint64_t> syncs_{0};
  Lsn last_sealed_;

  std::array<Lane, kLanes> lanes_{};
  std::array<RegionId, kLanes> lane_ends_{};
  size_t closed_lanes_ = 0;

  LogFiles files_;
  std::atomic<size_t> slot_count_{0};
  std::atomic<size_t> used_size_{kMaxLogSize};
  bool reserving_failed_ = false;
  // For each slot of the file, one more than the number of the last segment that it held.
  std::array<uint32_t, kMaxSlots> tenants_{};
};

}  // namespace nv::store

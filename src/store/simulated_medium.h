// A medium that lies beneath the real store code, fails when told to, and keeps a trace of all that it is
// asked.
//
// The store's files stand for the page cache, and are never synced. From the trace, tool/power_cut.h works
// out what the medium could hold had the power failed before any one event.
#pragma once

#include <atomic>

#include "os/clock.h"
#include "store/error.h"
#include "store/format.h"
#include "store/log/pmem.h"

namespace nv::store {

// What a simulation's directory holds.
constexpr const char* kSimulatedStore = "store";
constexpr const char* kSimulatedReplica = "replica";
constexpr const char* kTraceFile = "trace";
constexpr const char* kOutputFile = "output";

// What a trace calls any file of the program's that is written back from the store.
constexpr auto kMappedFile = static_cast<FileId>(static_cast<uint8_t>(FileId::kParent) + 1);

// Starts a trace. Calls are numbered from 1 in each program that opens the store.
struct Faults {
  uint64_t seed = 0;
  uint64_t first_failure = 0;  // 0 for none.
  uint64_t failures = 0;       // How many calls fail from there on.
  int32_t error = 0;           // EIO, or ENOSPC for the calls that can need space.
  uint32_t hiccup_odds = 0;    // One call in this many gets EINTR, or is cut short. 0 for none.
  uint64_t spared = 0;         // A bit for each mirror whose calls do not fail.
};

enum class EventKind : uint8_t {
  kWrite = 1,  // Followed by the bytes, padded to a multiple of 8.
  kZero,
  kResize,
  kGrow,  // To at least this size.
  kSync,
  kFailedSync,
  kFlush,
  kFence,
  kCreate,
  kRename,  // Of kNewSuperblock.
  kRemove,
  // Of kNewSnapshot, which gets or loses a snapshot's name. That follows, as the bytes of a write do.
  kPublish,
  kWithdraw,
};

struct Event {
  static constexpr uint32_t kMark = 0x7645764e;

  uint32_t mark;
  EventKind kind;
  FileId file;
  uint8_t mirror;
  uint64_t offset;
  uint64_t size;
  uint64_t output_size;  // What the program had written to the output file by then.

  bool has_bytes() const { return kind == EventKind::kWrite || kind >= EventKind::kPublish; }
  size_t size_in_trace() const { return sizeof(Event) + (has_bytes() ? align_up(size, 8) : 0); }
};

// One serves every thread, from memory that they share.
class SimulatedMedium final : public os::Tap {
 public:
  // Without a trace file in the directory, it records nothing.
  bool open(const char* directory, Duration sync_time, Error& error);

  // What lies beneath the second mirror.
  os::Tap& replica() { return replica_; }
  // For a log that is mapped there; for two, each has half. One medium at a time may have it.
  Pmem pmem_at(ByteRange mapping, bool has_replica);

  long call(uint8_t tag, Call call) override;
  void stored(uint8_t tag, std::span<const std::byte> bytes, size_t offset) override;

 private:
  // Set in the tags of the second mirror's files.
  static constexpr uint8_t kReplicaBit = 0x80;

  class Replica final : public os::Tap {
   public:
    constexpr explicit Replica(SimulatedMedium& medium) : medium_(medium) {}
    long call(uint8_t tag, Call call) override { return medium_.call(tag | kReplicaBit, call); }
    void stored(uint8_t tag, std::span<const std::byte> bytes, size_t offset) override {
      medium_.stored(tag | kReplicaBit, bytes, offset);
    }

   private:
    SimulatedMedium& medium_;
  };

  long inject_fault(uint8_t tag, Call& call);
  void record_rename(uint8_t mirror, long from, long to) const;
  long perform(uint8_t tag, const Call& call);
  void record(EventKind kind, uint8_t tag, ByteRange range = {}, const void* bytes = nullptr) const;

  Replica replica_{*this};
  os::File trace_;
  os::File output_;
  Faults faults_;
  Duration sync_time_{};
  ByteRange mapping_;  // The first mirror's.
  bool has_replica_ = false;
  std::atomic<uint64_t> calls_{0};
};

}  // namespace nv::store

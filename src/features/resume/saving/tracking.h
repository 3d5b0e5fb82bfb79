// Learning which of the job's pages may have been written, without reading them.
//
// Each thread's process has its own page tables, so each needs a watcher, and all are scanned. What a process
// wrote is unknown if it had no watcher, or has gone. Writes that pass no page table are noted by themselves.
#pragma once

#include "os/memory.h"
#include "os/pinned.h"
#include "process/threads.h"

namespace nv::resume {

// From now on, notes what is written or discarded through the memfd's descriptor.
void note_unmapped_writes();

// Those notes. A range may be taken for another that has been written.
class UnmappedWrites {
 public:
  // Takes over all that has been noted since the last call.
  void collect();
  bool has(Address key) const;
  // Whether one has been noted since then.
  static bool has_later(Address key);

  static constexpr size_t kWords = 4096;

 private:
  std::array<uint64_t, kWords> words_{};
};

// For each thread in a pause: gives its process a watcher, if they are wanted.
void open_own_watcher();
// First thing in a new thread.
void note_thread_start(bool reuses_process);

// For the committer. The kernel makes no huge mapping of memory that is being watched, so while one of these
// exists, the range is not. Afterwards it counts as written.
class Unwatched : os::Pinned {
 public:
  explicit Unwatched(ByteRange range);
  ~Unwatched();

 private:
  ByteRange range_;
  uint64_t watchers_ = 0;  // A bit for each that had it.
};

// For the committer.
class Tracker {
 public:
  // Decides whether a job of this size is worth watching. Returns true if it is, and some thread lacks a
  // watcher, which a pause would give it.
  static bool wants_pause(size_t size);

  // Both arguments are in ascending order, and `scanned` lies within `watched`. Finds what has been written
  // there since it was last scanned, and what cannot be scanned. Returns false if anything else may have been
  // written too.
  bool scan(std::span<const ByteRange> watched, std::span<const ByteRange> scanned);
  std::span<const ByteRange> written() const { return {written_.begin(), written_.size()}; }
  // Huge pages of which any part may have been written. Each range in `scanned` is all huge or all small.
  std::span<const ByteRange> touched() const { return {touched_.begin(), touched_.size()}; }
  std::span<const ByteRange> unwatched() const { return {unwatched_.begin(), unwatched_.size()}; }
  // Whether the last scan has reached every thread, so that the next can succeed.
  bool is_working() const { return is_working_; }

 private:
  bool scan_process(process::ThreadIndex thread, std::span<const ByteRange> watched,
                    std::span<const ByteRange> scanned, os::Array<ByteRange>& absent);

  os::ScopedArray<ByteRange> written_;
  os::ScopedArray<ByteRange> touched_;
  os::ScopedArray<ByteRange> unwatched_;
  bool is_working_ = false;
};

}  // namespace nv::resume

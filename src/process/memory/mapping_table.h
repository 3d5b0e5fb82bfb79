// The program's address space as all of its threads should see it.
//
// Each entry is stamped with the change that last mapped it and the one that last protected it. A thread
// catches up by applying the entries whose stamps are newer than its own, so the table needs no history.
#pragma once

#include <sys/mman.h>

#include <array>
#include <span>

#include "os/range.h"

namespace nv::process {

enum class Backing : uint8_t {
  kNone,       // Unmapped. The entry stays, for threads that have yet to unmap it.
  kMemfd,      // Private to the program, and shared by its threads.
  kFile,       // `source` is a HeldFile.
  kSysV,       // `source` is the segment's id.
  kInherited,  // Every thread has it already, and only its protection can change.
};

// What a layer above notes of the program's wishes for a mapping, to tell the kernel again.
struct Advice {
  enum Lock : uint8_t { kUnlocked, kLocked, kLockedOnFault };

  std::array<uint8_t, 4> lasting{};  // For madvise, or 0.
  Lock lock = kUnlocked;
  bool is_sealed = false;
  uint16_t policy = 0;  // These two are for mbind.
  uint64_t nodes = 0;

  bool operator==(const Advice&) const = default;
};

struct Mapping {
  ByteRange range;
  Backing backing = Backing::kNone;
  uint8_t protection = PROT_NONE;
  // Copy-on-write from a file. It stays read-only, whatever `protection` says, until it moves into the memfd.
  bool copy_on_write = false;
  bool from_file = false;  // It has moved, and `source` and `offset` still say from where, if that is known.
  // Of a thread's stack that the C library made. Its guard is real only for its own thread, so that all the
  // other stacks merge into one mapping, and neither a clone nor catching up costs time for each of them.
  bool is_stack = false;
  bool wipe_on_fork = false;
  bool drop_on_fork = false;
  int source = 0;
  size_t offset = 0;
  uint64_t mapped_at = 0;
  uint64_t protected_at = 0;
  Advice advice{};

  int real_protection() const {
    if (is_stack && protection == PROT_NONE) return PROT_READ | PROT_WRITE;
    return copy_on_write ? protection & ~PROT_WRITE : protection;
  }
  bool defers_writes() const { return copy_on_write && (protection & PROT_WRITE) != 0; }
  bool is_mapped() const { return backing != Backing::kNone; }
};

class MappingTable {
 public:
  // Whether the largest single change still fits.
  bool has_room() const { return count_ + 8 <= entries_.size(); }

  std::span<Mapping> all() { return {entries_.data(), count_}; }
  std::span<Mapping> overlapping(ByteRange range);
  // Splits entries at both ends, and returns those inside.
  std::span<Mapping> isolate(ByteRange range);
  void put(const Mapping& mapping);
  // Joins entries in and beside the range, where that costs no thread a new mmap.
  void tidy(ByteRange range);
  // Whether every address of the range is mapped.
  bool covers(ByteRange range);
  void clear() { count_ = 0; }

 private:
  void split_at(Address address);
  void replace(std::span<Mapping> old, size_t new_count);

  size_t count_ = 0;
  std::array<Mapping, 1 << 17> entries_{};
};

}  // namespace nv::process

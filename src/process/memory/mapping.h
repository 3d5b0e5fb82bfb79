// One entry of the table of mappings.
#pragma once

#include <sys/mman.h>

#include "os/range.h"

namespace nv::process {

enum class Backing : uint8_t {
  kNone,       // Unmapped. The entry stays, for threads that have yet to unmap it.
  kMemfd,      // Private to the program, and shared by its threads.
  kFile,       // `source` is a held file.
  kSysV,       // `source` is the segment's id.
  kInherited,  // Every thread has it already, and only its protection and advice can change.
  kHandle,     // A second mapping of the file's page that every thread has at the address `offset`.
  kForeign,    // A layer above maps and protects it. The table keeps only its advice.
};

// What the program has told the kernel about a mapping, which each thread's process must be told too.
struct Advice {
  enum Hint : uint8_t {
    kNoDump = 1 << 0,
    kHugePages = 1 << 1,
    kNoHugePages = 1 << 2,
    kMergeable = 1 << 3,
    kSequential = 1 << 4,
    kRandom = 1 << 5,
  };
  enum Lock : uint8_t { kUnlocked, kLocked, kLockedOnFault };

  uint8_t hints = 0;
  Lock lock = kUnlocked;
  // The kernel does not hear of these three, since it would take each new thread for a fork, and would keep
  // the runtime from moving a sealed mapping.
  bool wipe_on_fork = false;
  bool drop_on_fork = false;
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
  bool has_copies = false;  // Some of those pages were written before the runtime woke.
  bool from_file = false;   // It has moved, and `source` and `offset` still say from where, if that is known.
  // Of a thread's stack that the C library made. Its guard is real only for its own thread, so that all the
  // other stacks merge into one mapping, and neither a clone nor catching up costs time for each of them.
  bool is_stack = false;
  bool is_runtimes = false;  // Sparse memory of the runtime's, which is neither locked nor counted.
  bool is_huge = false;      // Private huge pages, which lie in a file of their own.
  bool is_ring = false;      // Of an io_uring, which the kernel maps only where it chooses.
  bool is_withheld = false;  // See withheld.h.
  int flags = 0;  // Of mmap's: MAP_NORESERVE, MAP_SYNC, and MAP_GROWSDOWN for the main thread's stack.
  int source = 0;
  size_t offset = 0;
  uint64_t mapped_at = 0;
  uint64_t protected_at = 0;
  uint64_t advised_at = 0;
  Advice advice{};

  int real_protection() const {
    if (is_withheld) return PROT_NONE;
    if (is_stack && protection == PROT_NONE) return PROT_READ | PROT_WRITE;
    return copy_on_write ? protection & ~PROT_WRITE : protection;
  }
  bool defers_writes() const { return copy_on_write && (protection & PROT_WRITE) != 0; }
  bool is_mapped() const { return backing != Backing::kNone; }
  bool is_anonymous() const { return backing == Backing::kMemfd && !from_file; }
  bool holds_file() const { return (backing == Backing::kFile || from_file) && source != 0; }

  Mapping part(ByteRange wanted) const {
    Mapping result = *this;
    result.range = range & wanted;
    result.offset += result.range.begin - range.begin;
    return result;
  }
};

}  // namespace nv::process

// Persistent memory as a medium for the log, through libpmem.
#pragma once

#include <ctime>
#include <optional>

#include "os/files/file.h"
#include "os/memory.h"

namespace nv::store {

struct Pmem {
  // Non-temporal stores where they fit, flushes elsewhere, and no fence.
  static constexpr unsigned kStreamNoDrain = 3;

  void* (*copy)(void* to, const void* from, size_t size, unsigned flags);
  void (*drain)();
  // The kernel's clock_gettime, for lanes. Null if it is too slow or too coarse for them.
  int (*read_clock)(clockid_t clock, timespec* time);
};

// Whether stores to a mapping of the file become durable by flushing.
bool is_dax(const os::File& file);
// The same, unless PMEM_IS_PMEM_FORCE is 0 or 1, which then decides.
bool wants_pmem(const os::File& file);

// Loads libpmem, which takes milliseconds and so waits until it is needed. Unlike the rest of this layer, it
// calls into the C library, and so must run on one of the program's threads.
std::optional<Pmem> load_pmem();

}  // namespace nv::store

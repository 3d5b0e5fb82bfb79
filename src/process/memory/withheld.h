// Private memory whose contents a layer above has yet to put into the memfd.
//
// Such memory has no access in any thread. A fault, or the gate before a call, waits for the contents and
// then gives the access back, as an addition that the other threads follow. A call that would change, copy or
// show the mappings waits too, so nothing else in this layer meets an entry that is withheld.
#pragma once

#include <atomic>
#include <span>

#include "os/futex.h"
#include "os/range.h"
#include "os/state.h"
#include "process/gate/call.h"

namespace nv::process {

constexpr ByteRange kAllMemory{0, align_down(UINTPTR_MAX, kPageSize)};

// Any thread may call it, even from a handler. It must make progress whatever locks that thread holds.
class Supplier {
 public:
  // Returns the range from its first byte that has not arrived, and has that come soon.
  virtual ByteRange ask_for(ByteRange range) = 0;
  // For a range that has arrived: whole pages around it that have too, or kAllMemory once all has.
  virtual ByteRange arrived_around(ByteRange range) = 0;

  // It changes, and its sleepers are woken, after each arrival.
  os::FutexWord arrivals{0};

 protected:
  ~Supplier() = default;
};

// Null unless something is withheld. A thread that finds it null must still catch up.
NV_EXTERN std::atomic<Supplier*> supplier;

// While the program has one process, and its threads are all up to date. The ranges must be anonymous memory
// that neither the runtime's threads nor the kernel use unasked. Returns false if the program has too many
// mappings, and then the contents must arrive before it runs.
bool withhold(Supplier& source, std::span<const ByteRange> ranges, size_t most_mappings);

// Returns once nothing in the range is withheld from the calling thread.
void bring_in(ByteRange range);

// The same for all that the call may use. Returns false if a signal's handler must run first.
[[nodiscard]] bool bring_in_for(const Call& call);

// Whether the file, such as /proc/self/mem, would show that memory is withheld.
bool shows_memory(std::string_view path);
// Waits for all memory if the program has opened such a file. Returns the descriptor, or has the call
// restart.
long finish_opening(long descriptor);

}  // namespace nv::process

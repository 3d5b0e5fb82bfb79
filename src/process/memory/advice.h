// Giving each thread's process what the program has told the kernel about its memory: hints, locks and NUMA
// policies.
//
// A page stays in memory while any process has it locked and mapped. The first process, which outlives the
// others, brings in all that is locked. The others lock what they touch, so a new thread does not pay for
// every locked page.
#pragma once

#include <optional>
#include <string_view>

#include "process/memory/change.h"

namespace nv::process {

// In the calling process. The first is for a mapping that has no advice yet. They return the error of a lock
// that cannot be had.
long give_advice(const Mapping& mapping);
long replace_advice(const Mapping& mapping);

// Whether ulimit -l allows that much more.
bool may_lock(size_t size);

// What madvise with this argument makes of the advice, or nothing if it has no lasting effect.
std::optional<Advice> advised(Advice advice, int argument);
// From the line "VmFlags:" of /proc/PID/smaps.
Advice parse_advice(std::string_view flags);

// What mlockall has asked for later mappings.
NV_EXTERN Advice::Lock future_lock;
// When the runtime wakes: takes that over from the kernel, which would lock the runtime's sparse memory too.
void adopt_future_lock();

// When the runtime wakes, if it finds advice for memory of a layer above.
void note_advised_heap();

// In a new thread, within an AddressSpaceChange.
void inherit_locks();

// In a process that has taken over the memory of another. Returns 0, or the error of a lock.
long restore_advice();

// In a forked child, whose mapping is its own again. It inherits no lock.
void hand_back_advice(const Mapping& mapping);

}  // namespace nv::process

// How a layer above takes some system calls over. Those never take the fast path.
#pragma once

#include <initializer_list>

#include "process/gate/table.h"

namespace nv::process {

// What the gate would have done with the call.
using Next = long (*)(Call& call);
// Runs as an Observer does, between the call's release and its acquire. Calls that the runtime itself makes
// through the C library do not come here.
using Interposer = long (*)(Call& call, Next next);

NV_EXTERN std::array<Interposer, kSyscallCount + 1> interposers;

// A call has one interposer at most, and a forked child has none.
inline void interpose(std::initializer_list<long> numbers, Interposer interposer) {
  for (const long number : numbers) interposers[number] = interposer;
}

[[gnu::always_inline]] inline Interposer interposer_of(long number) {
  return interposers[std::min(static_cast<size_t>(number), kSyscallCount)];
}

}  // namespace nv::process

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

using Interposers = std::array<Interposer, kSyscallCount + 1>;
NV_EXTERN Interposers interposers;

// A call has one interposer at most: a different second one ends the program. A forked child has none. For
// the calls on files, which several layers know, see file_operation.h.
void interpose(std::initializer_list<long> numbers, Interposer interposer);

[[gnu::always_inline]] inline Interposer interposer_of(long number) {
  return interposers[std::min(static_cast<size_t>(number), kSyscallCount)];
}

}  // namespace nv::process

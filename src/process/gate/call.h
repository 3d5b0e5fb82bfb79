// A system call on its way through the gate.
#pragma once

#include <ucontext.h>

#include <array>

#include "arch/gate.h"
#include "os/clock.h"

namespace nv::process {

using arch::kRestartAlways;
using arch::kRestartIfAsked;
// Like those, it never reaches the program.
constexpr long kContextReplaced = -520;

constexpr bool was_interrupted(long result) {
  return result == -EINTR || result == kRestartIfAsked || result == kRestartAlways;
}

// A handler may rewrite it. The program's registers are kept elsewhere.
struct Call {
  long number = 0;
  std::array<long, 6> arguments{};
  ucontext_t* context = nullptr;  // Null if it came from a patched site.
  bool internal = false;          // The C library made it for its own purposes.
  Address site = 0;
  Address stack = 0;

  long& operator[](size_t index) { return arguments[index]; }
  long operator[](size_t index) const { return arguments[index]; }
  int integer(size_t index) const { return static_cast<int>(arguments[index]); }
};

template <class... Arguments>
Call make_call(long number, Arguments... arguments) {
  return {number, {os::to_word(arguments)...}, nullptr, true};
}

// Makes a call that cannot block and whose buffers are the runtime's own.
inline long call_directly(const Call& call) {
  return os::sys(call.number, call[0], call[1], call[2], call[3], call[4], call[5]);
}

// Makes the call as the program would: opens its buffers, lets the program's signals interrupt it, and hides
// every other interruption.
long pass(Call& call);

// One attempt at a call that sleeps, with no buffer opened and no retry.
long sleep_in(const Call& asked);
// Before such an attempt: tells Observer::before_sleep, if that is due.
void announce_sleep();

bool is_internal_site(Address site);
// Whether the call is from the function munmap or mprotect, and the C library itself called that, as it
// does for its allocator and for stacks. A wrong no costs only time.
bool is_called_by_c_library(const Call& call);

}  // namespace nv::process

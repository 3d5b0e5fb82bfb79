// Patching system-call sites to jump to the gate, which spares them a trap.
//
// Five bytes of the site become a jump to a stub. The gate returns straight to the site's own code, never to
// the stub, so the contexts that handlers and unwinders see hold only addresses that have unwind tables.
#pragma once

#include <cstdint>

#include "os/range.h"

namespace nv::process {

enum class Form : uint8_t {
  kMove,       // A mov of five bytes; syscall. The jump replaces the mov, and the syscall stays valid.
  kCompare64,  // syscall; cmp $operand,%rax. The jump covers the cmp too, which the gate then does.
  kCompare32,  // The same with %eax.
  // Anything else. The jump replaces the syscall, and the three bytes after that, which stay as they are, are
  // the top of its displacement. So they decide where the stub must lie.
  kOverlap,
};

constexpr size_t kSyscallSize = 2;
constexpr size_t kJumpSize = 5;

// Stubs are shared by all threads. Each patches its own copy of the code.
struct Stub {
  uint8_t code[32];
  Address gate;
  Address resume;
  int32_t operand;
  Form form;
  bool internal;  // The site is one of the C library's own, and not its syscall().
  uint8_t replaced[kJumpSize];

  bool covers_compare() const { return form == Form::kCompare64 || form == Form::kCompare32; }
  Address site() const {
    return resume - kSyscallSize - (!covers_compare() ? 0 : form == Form::kCompare64 ? 6 : 5);
  }
  Address jump() const { return form == Form::kMove ? site() - kJumpSize : site(); }
};
static_assert(sizeof(Stub) == 64);

void enable_patching(bool enabled);

// Counts a trap at the syscall instruction, and patches a site that has had a few. Returns its stub if it has
// one.
const Stub* note_trap(Address site, long number);

// The stub whose code holds this address, if any.
const Stub* stub_containing(Address address);

// The stub of a site whose cmp began at this address. The byte there is now a privileged instruction, so that
// a branch to it faults and can be emulated, however the branch was hidden.
const Stub* stub_covering(Address compare);

// For a forked child: restores the code and forgets the stubs.
void undo_patches();
// For a thread whose code has been mapped afresh.
void forget_patches();

}  // namespace nv::process

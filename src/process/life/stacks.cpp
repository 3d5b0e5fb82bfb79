#include "process/life/stacks.h"

#include <sys/mman.h>

#include "os/memory.h"
#include "os/syscall.h"
#include "os/text.h"
#include "process/guard.h"
#include "process/self.h"

namespace nv::process {
namespace {

// Each has a guard page beneath it. The page above the gate's holds its saved vector registers.
constexpr size_t kStacksSize = 3 * kRuntimeStackSize + kPageSize;

void guard_stacks(Address memory) {
  for (size_t stack = 0; stack < 3; ++stack) {
    os::sys(SYS_mprotect, memory + stack * kRuntimeStackSize, kPageSize, PROT_NONE);
  }
}

}  // namespace

void map_stacks() {
  if (self.gate_stack != 0) return;
  const Address memory = address_of(os::map_private(kStacksSize));
  os::sys(SYS_madvise, memory, kStacksSize, MADV_DOFORK);
  guard_stacks(memory);
  self.signal_stack = {memory + kPageSize, memory + kRuntimeStackSize};
  self.work_stack = memory + 2 * kRuntimeStackSize;
  self.gate_stack = memory + 3 * kRuntimeStackSize;
}

void map_stacks_again() {
  const Address memory = self.signal_stack.begin - kPageSize;
  const long result = os::sys(SYS_mmap, memory, kStacksSize, PROT_READ | PROT_WRITE,
                              MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_FIXED, -1, 0);
  if (os::failed(result)) os::fatal("cannot map a thread's stacks (see ulimit -v): ", os::Errno{result});
  guard_stacks(memory);
}

// Outside any scope, only the stack that the thread is on can hold live frames.
void scrub_runtime_stacks() {
  const Address here = arch::current_stack_pointer() - arch::kRedZone;
  const ByteRange stacks[] = {self.signal_stack,
                              {self.signal_stack.end, self.work_stack},
                              {self.work_stack, self.gate_stack + kPageSize}};
  for (ByteRange unused : stacks) {
    if (unused.contains(here)) {
      unused.end = align_down(here, kPageSize);
      for (Address word = unused.end; word < here; word += sizeof word) *at<volatile Address>(word) = 0;
    }
    os::sys(SYS_madvise, unused.begin, unused.size(), MADV_DONTNEED);
  }
}

}  // namespace nv::process

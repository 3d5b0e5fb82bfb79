#include <dlfcn.h>
#include <sys/mman.h>

#include "os/memory.h"
#include "os/process_status.h"
#include "os/text.h"
#include "process/gate/gate.h"
#include "process/gate/stub.h"
#include "process/guard.h"
#include "process/life/children.h"
#include "process/life/death.h"
#include "process/life/pause.h"
#include "process/life/saved_thread.h"
#include "process/life/supervisor.h"
#include "process/life/thread.h"
#include "process/memory/sharing.h"
#include "process/process.h"
#include "process/signals/cpu_timers.h"
#include "process/signals/queues.h"
#include "process/signals/signalfd.h"

namespace nv::process {

constinit bool awake = false;
constinit Hooks* hooks = nullptr;
constinit decltype(mend_shadow) mend_shadow = nullptr;
constinit Guard* guard = nullptr;

namespace {

// Each has a guard page beneath it. The page above the gate's holds its saved vector registers.
constexpr size_t kStacksSize = 3 * kRuntimeStackSize + kPageSize;

void guard_stacks(Address memory) {
  for (size_t stack = 0; stack < 3; ++stack) {
    os::sys(SYS_mprotect, memory + stack * kRuntimeStackSize, kPageSize, PROT_NONE);
  }
}

void map_stacks() {
  if (self.gate_stack != 0) return;
  const Address memory = address_of(os::map_private(kStacksSize));
  os::sys(SYS_madvise, memory, kStacksSize, MADV_DOFORK);
  guard_stacks(memory);
  self.signal_stack = {memory + kPageSize, memory + kRuntimeStackSize};
  self.work_stack = memory + 2 * kRuntimeStackSize;
  self.gate_stack = memory + 3 * kRuntimeStackSize;
}

// Any thread or process of the program may call this, the supervisor included.
void abandon() {
  if (os::sys(SYS_getpid) != family.root) return;
  // Otherwise the supervisor could take a worker's death for the program's.
  ask_for_end({Ending::kAbandon, 1});
  signal_workers(SIGKILL);
}

void refuse_what_cannot_work() {
  if (os::ProcessStatus(0)[os::ProcessStatus::kThreads] > 1) {
    os::fatal("this program started threads without pthreads (as Go programs do), which is not supported");
  }
  if (const long result = open_gate(); result != 0) {
    os::fatal("Syscall User Dispatch is needed, which takes Linux 5.11 or later: ", os::Errno{result});
  }
}

}  // namespace

void configure(Hooks& observer, bool patch_sites) {
  hooks = &observer;
  enable_patching(patch_sites);
  locate_libraries();
  c_library_threads = static_cast<const std::atomic<unsigned>*>(dlsym(RTLD_NEXT, "__nptl_nthreads"));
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
  constexpr size_t kOwnFrame = 256;
  const Address here = address_of(__builtin_frame_address(0)) - kOwnFrame;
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

pid_t program_pid() { return awake ? family.root.load() : static_cast<pid_t>(os::sys(SYS_getpid)); }

void wake() {
  if (awake) return;
  const SignalSet mask = set_real_mask(~SignalSet{0});
  map_stacks();
  in_runtime([mask] {
    refuse_what_cannot_work();
    adopt_main_thread();
    if (saver != nullptr) note_launchers_scheduling();
    self.thread->mask = mask;
    take_over_signals();
    adopt_cpu_timers();
    set_real_mask(kAsynchronous);
    share_memory();
    if (guard != nullptr) guard->waking();
    adopt_signalfds();
    start_supervisor();
    os::set_abandon_hook(abandon);
    awake = true;
    mirror_job_control();
    set_real_mask(resting_mask());
  });
}

}  // namespace nv::process

// Configuring the layer, and waking it.
#include "os/loading/loaded_object.h"
#include "os/text.h"
#include "process/calls/usage.h"
#include "process/gate/gate.h"
#include "process/gate/patching.h"
#include "process/guard.h"
#include "process/life/children.h"
#include "process/life/death.h"
#include "process/life/stacks.h"
#include "process/life/supervisor.h"
#include "process/life/thread.h"
#include "process/life/unwinding.h"
#include "process/memory/conversion/sharing.h"
#include "process/memory/rings/rings.h"
#include "process/process.h"
#include "process/procfs/watched.h"
#include "process/resources.h"
#include "process/signals/real.h"
#include "process/signals/signalfd.h"
#include "process/signals/timers/cpu_timers.h"

namespace nv::process {

// A forked child clears it before any fate is applied.
NV_SHARED_STATE(bool, awake, /*fork=*/os::kKept, /*resume=*/os::kKept);
NV_SHARED_STATE(TakeTurn, take_turn, /*fork=*/os::kKept, /*resume=*/os::kKept);
NV_SHARED_STATE(ZoneOwner*, zone_owner, /*fork=*/os::kKept, /*resume=*/os::kKept);
NV_SHARED_STATE(os::Observers<Observer>, observers, /*fork=*/os::kKept, /*resume=*/os::kKept);
NV_SHARED_STATE(os::Observers<Guard>, guards, /*fork=*/os::kKept, /*resume=*/os::kKept);

namespace {

// Any thread or process of the program may call this, the supervisor included.
void abandon() {
  if (os::sys(SYS_getpid) != family.root) return;
  // Otherwise the supervisor could take a worker's death for the program's.
  ask_for_end({Ending::kAbandon, 1});
  signal_workers(SIGKILL);
}

void refuse_what_cannot_work() {
  refuse_valgrind();
  if (count_own_threads() > 1) {
    os::fatal("this program started threads without pthreads (as Go programs do), which is not supported");
  }
  if (const long result = open_gate(); result != 0) {
    os::fatal("Syscall User Dispatch is needed, which takes Linux 5.11 or later: ", os::Errno{result});
  }
}

}  // namespace

void configure(ZoneOwner& owner, bool patch_sites) {
  zone_owner = &owner;
  enable_patching(patch_sites);
  locate_libraries();
  locate_unwinding_state();
  c_library_threads = static_cast<const std::atomic<unsigned>*>(os::find_in_glibc("__nptl_nthreads"));
}

pid_t program_pid() { return awake ? family.root.load() : static_cast<pid_t>(os::sys(SYS_getpid)); }

void wake() {
  if (awake || take_turn != nullptr) return;
  const SignalSet mask = set_real_mask(~SignalSet{0});
  map_stacks();
  in_runtime([mask] {
    refuse_what_cannot_work();
    adopt_main_thread();
    observers.notify(&Observer::waking);
    self.thread->mask = mask;
    take_over_signals();
    adopt_cpu_timers();
    adopt_usage();
    watch_inherited_descriptors();
    set_real_mask(kAsynchronous);
    share_memory();
    observers.notify(&Observer::memory_shared);
    adopt_signalfds();
    start_supervisor();
    os::set_abandon_hook(abandon);
    awake = true;
    adopt_earlier_rings();
    mirror_job_control();
    set_real_mask(resting_mask());
  });
}

}  // namespace nv::process

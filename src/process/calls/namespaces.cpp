// unshare and setns, most of which the kernel allows only in a process with one thread.
#include <linux/nsfs.h>
#include <sched.h>
#include <sys/stat.h>

#include "os/files/status.h"
#include "process/calls/calls.h"
#include "process/life/children.h"
#include "process/life/runtime_threads.h"
#include "process/safepoint.h"

namespace nv::process {
namespace {

constexpr long kNewTime = 0x80;

NV_THREAD_STATE(bool, children_elsewhere, /*fork=*/os::kReset, /*resume=*/os::kKept);

bool is_only_thread() {
  return self.index == kMainThread && std::ranges::count_if(all_threads(), &Thread::live) == 1;
}

// Parking has ended, so the processes of those that have exited are on their way out.
void await_last_workers() {
  const Blocked blocked;
  while (has_workers()) os::sleep_for(100us);
}

void note_pid_namespace() {
  children_elsewhere = os::status_at("/proc/thread-self/ns/pid").st_ino !=
                       os::status_at("/proc/thread-self/ns/pid_for_children").st_ino;
}

// `later` are the flags after which the kernel would start no thread, and so not the runtime's either.
long change_namespaces(Call call, size_t argument, long later) {
  const long flags = call[argument];
  long result = 0;
  if (!is_only_thread() || children_elsewhere) {
    result = call_directly(call);
  } else {
    await_last_workers();
    call[argument] = flags & ~later;
    if (flags == 0 || call[argument] != 0) {
      const WithoutRuntimeThreads alone;
      result = call_directly(call);
    }
    call[argument] = flags & later;
    if (result == 0 && call[argument] != 0) result = call_directly(call);
  }
  if (result == 0 && (flags & CLONE_NEWPID) != 0) note_pid_namespace();
  return result;
}

}  // namespace

bool has_children_elsewhere() { return children_elsewhere; }

long on_unshare(Call& call) {
  // A worker is alone in its process, but not in the program.
  constexpr long kForOnlyThread = CLONE_NEWUSER | CLONE_THREAD | CLONE_SIGHAND | CLONE_VM;
  if (self.index != kMainThread && (call[0] & kForOnlyThread) != 0) return -EINVAL;
  return change_namespaces(call, 0, CLONE_NEWPID | kNewTime);
}

long on_setns(Call& call) {
  const long type = call.integer(1) != 0 ? call.integer(1) : os::sys(SYS_ioctl, call[0], NS_GET_NSTYPE);
  if (os::failed(type)) return call_directly(call);
  if (self.index != kMainThread && (type & (CLONE_NEWUSER | kNewTime)) != 0)
    return (type & CLONE_NEWUSER) != 0 ? -EINVAL : -EUSERS;
  call[1] = type;
  return change_namespaces(call, 1, CLONE_NEWPID);
}

}  // namespace nv::process

// What threads have in common as one process: its pid, credentials, limits and group.
#include <linux/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>

#include "os/text.h"
#include "process/calls/calls.h"
#include "process/calls/remote_calls.h"
#include "process/life/runtime_threads.h"
#include "process/life/supervisor.h"
#include "process/life/thread.h"
#include "process/signals/real.h"
#include "process/signals/stops.h"
#include "process/user_memory.h"

namespace nv::process {
namespace {

constexpr int kSetMemoryMerge = 67;

// The C library changes credentials under a lock, so one copy is enough.
using Groups = gid_t[NGROUPS_MAX];
NV_SHARED_STATE(Groups, groups, /*fork=*/os::kKept, /*resume=*/os::kKept);

template <class Visit>
void for_each_other_process(Visit visit) {
  for (const Thread& thread : all_threads()) {
    const pid_t pid = thread.pid;
    if (&thread != self.thread && pid > 0 && (thread.live() || thread.index() == kMainThread)) visit(pid);
  }
}

}  // namespace

long on_get_pid(Call& call) {
  if (call.number == SYS_getpid) return family.root;
  return self.index == kMainThread ? call_directly(call) : family.parent.load();
}

long on_set_thread_credentials(Call& call) {
  self.thread->untied = true;
  const long result = pass(call);
  tie_to_first_process();
  return result;
}

// The C library has every thread make this call, but knows nothing of the runtime's threads.
long on_set_credentials(Call& call) {
  const long result = call_directly(call);
  tie_to_first_process();
  // A thread that changed its user first could not interrupt this one.
  self.attention = true;
  const bool speaks_for_first_process = self.index == kMainThread || !thread_table[kMainThread].live();
  if (result != 0 || !speaks_for_first_process) return result;
  if (call.number == SYS_setgroups && nv_copy(groups, at(call[1]), call[0] * sizeof(gid_t))) {
    call[1] = os::to_word(&groups[0]);
  }
  repeat_on_runtime_threads(call);
  return 0;
}

long on_set_limit(Call& call) {
  if (call.number == SYS_setrlimit) call = make_call(SYS_prlimit64, 0, call[0], call[1], nullptr);
  const pid_t pid = call.integer(0);
  if (pid != 0 && pid != family.root && find_live_thread(pid) == nullptr) return pass(call);
  rlimit wanted{};
  rlimit old{};
  if (call[2] != 0 && !read_user(wanted, call[2])) return -EFAULT;
  if (call[2] != 0 && call.integer(1) == RLIMIT_FSIZE && wanted.rlim_cur != RLIM_INFINITY) {
    os::warn("a file size limit cannot be set once threads run: their memory is one sparse file");
    return -EPERM;
  }
  const long result = os::sys(SYS_prlimit64, 0, call[1], call[2] != 0 ? &wanted : nullptr, &old);
  if (result != 0) return result;
  if (call[2] != 0)
    for_each_other_process([&](pid_t other) { os::sys(SYS_prlimit64, other, call[1], &wanted, 0); });
  return write_optional(call[3], old);
}

// Only a parent can move another process, and no process can join another's new session.
long on_set_group(Call& call) {
  return on_supervisor([call] {
    const long result = call_directly(call);
    if (result >= 0) end_sentry();
    if (call.number != SYS_setpgid || result != 0 ||
        (call.integer(0) != 0 && call.integer(0) != family.root)) {
      return result;
    }
    for (const Thread& thread : all_threads().subspan(1)) {
      if (const pid_t pid = thread.pid; pid > 0) os::sys(SYS_setpgid, pid, os::sys(SYS_getpgid, 0));
    }
    return result;
  });
}

// A worker may have been left behind by setsid.
long on_get_group(Call& call) {
  if (call.number == SYS_getpgrp) call = make_call(SYS_getpgid, 0);
  if (call.integer(0) == 0 || find_live_thread(call.integer(0)) != nullptr) call[0] = family.root;
  return call_directly(call);
}

// Only the caller's process is sure to have every mapping, and its own writes.
long on_process_memory(Call& call) {
  if (call.integer(0) == family.root || find_live_thread(call.integer(0)) != nullptr)
    call[0] = self.thread->pid;
  return on_opaque_call(call);
}

// The kernel lets an ordinary user vouch only for the pid of the process that sends.
long on_send_message(Call& call) {
  const long result = pass(call);
  msghdr message{};
  alignas(cmsghdr) char control[2 * kKiB];
  if (result != -EPERM || !read_user(message, call[1]) || message.msg_controllen > sizeof control ||
      !nv_copy(control, message.msg_control, message.msg_controllen))
    return result;
  message.msg_control = control;
  for (cmsghdr* part = CMSG_FIRSTHDR(&message); part != nullptr; part = CMSG_NXTHDR(&message, part)) {
    if (part->cmsg_level != SOL_SOCKET || part->cmsg_type != SCM_CREDENTIALS ||
        part->cmsg_len != CMSG_LEN(sizeof(ucred)))
      continue;
    pid_t& pid = reinterpret_cast<ucred*>(CMSG_DATA(part))->pid;
    if (pid != program_id()) continue;
    pid = self.thread->pid;
    call[1] = os::to_word(&message);
    return pass(call);
  }
  return result;
}

long on_prctl(Call& call) {
  switch (call.integer(0)) {
    case PR_SET_PDEATHSIG:
      if (static_cast<unsigned long>(call[1]) > kSignalCount) return -EINVAL;
      family.parent_death_signal = call.integer(1);
      return 0;
    case PR_GET_PDEATHSIG: return write_user(call[1], family.parent_death_signal.load()) ? 0 : -EFAULT;
    case PR_SET_CHILD_SUBREAPER: return on_supervisor([call] { return call_directly(call); });
    case PR_GET_CHILD_SUBREAPER: {
      const int is_reaper = on_supervisor([] {
        int value = 0;
        os::sys(SYS_prctl, PR_GET_CHILD_SUBREAPER, &value);
        return value;
      });
      return write_user(call[1], is_reaper) ? 0 : -EFAULT;
    }
    case PR_SET_DUMPABLE:
    case PR_SET_PTRACER:
    case PR_SET_THP_DISABLE:
    case kSetMemoryMerge: {
      const long result = call_directly(call);
      if (result == 0) repeat_in_other_threads(call);
      return result;
    }
    case PR_SET_SYSCALL_USER_DISPATCH:
      os::warn("the program cannot use Syscall User Dispatch, which the runtime needs for itself");
      return -EINVAL;
    case PR_SET_SECCOMP: return on_seccomp(call);
    default: return pass(call);
  }
}

}  // namespace nv::process

// The calls that send signals. Those that stay within the program never reach the kernel.
#include "process/calls/calls.h"
#include "process/life/supervisor.h"
#include "process/signals/queues.h"
#include "process/signals/routing.h"
#include "process/user_memory.h"

namespace nv::process {
namespace {

long send(int signal, int code, long info_address, Thread* target) {
  if (signal < 0 || signal > kSignalCount) return -EINVAL;
  siginfo_t info{};
  if (info_address == 0) {
    info.si_code = code;
    info.si_pid = thread_table[kMainThread].id();
    info.si_uid = static_cast<uid_t>(os::sys(SYS_getuid));
  } else if (!read_user(info, info_address)) {
    return -EFAULT;
  }
  info.si_signo = signal;
  if (signal == 0) return 0;
  if (signal == SIGKILL) return os::sys(SYS_kill, family.root.load(), SIGKILL), os::sleep_for_ever(), 0;
  if (signal == SIGSTOP) return stop_program(SIGSTOP), 0;
  return post_signal(info, target, Caller::kProgramThread);
}

}  // namespace

long on_kill(Call& call) {
  const pid_t pid = call.integer(0);
  const long info = call.number == SYS_rt_sigqueueinfo ? call[2] : 0;
  if (pid == family.root || find_live_thread(pid) != nullptr)
    return send(call.integer(1), SI_USER, info, nullptr);
  siginfo_t copy{};
  if (info != 0 && !read_user(copy, info)) return -EFAULT;
  // The first process sends it, so that the receiver sees the pid that it knows. If the signal is for this
  // program too, it is pending by the time that the call returns.
  return on_supervisor([call, copy]() mutable {
    if (call.number == SYS_rt_sigqueueinfo) call[2] = os::to_word(&copy);
    const long result = call_directly(call);
    route_pending_signals();
    return result;
  });
}

long on_thread_kill(Call& call) {
  const size_t first = call.number == SYS_tkill ? 0 : 1;
  if (call.integer(first) <= 0 || call.integer(0) <= 0) return -EINVAL;
  Thread* target = find_live_thread(call.integer(first));
  const bool for_this_program = call.number == SYS_tkill ? target != nullptr : call.integer(0) == family.root;
  if (!for_this_program) return pass(call);
  if (target == nullptr) return -ESRCH;
  return send(call.integer(first + 1), SI_TKILL, call.number == SYS_rt_tgsigqueueinfo ? call[3] : 0, target);
}

}  // namespace nv::process

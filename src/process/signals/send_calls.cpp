// The calls that send signals. Those that stay within the program never reach the kernel.
#include "process/signals/send_calls.h"

#include "os/files/paths.h"
#include "os/files/proc.h"
#include "os/files/process_status.h"
#include "process/calls/calls.h"
#include "process/life/supervisor.h"
#include "process/signals/queues.h"
#include "process/signals/routing.h"
#include "process/signals/stops.h"
#include "process/user_memory.h"

namespace nv::process {
namespace {

long send(int signal, int code, long info_address, Thread* target) {
  if (signal < 0 || signal > kSignalCount) return -EINVAL;
  siginfo_t info{};
  if (info_address == 0) {
    info.si_code = code;
    info.si_pid = program_id();
    info.si_uid = static_cast<uid_t>(os::sys(SYS_getuid));
  } else if (!read_user(info, info_address)) {
    return -EFAULT;
  }
  info.si_signo = signal;
  if (signal == 0) return 0;
  if (signal == SIGKILL) {
    os::sys(SYS_kill, family.root.load(), SIGKILL);
    os::sleep_for_ever();
  }
  if (signal != SIGSTOP) return post_signal(info, target, Caller::kProgramThread);
  stop_program(SIGSTOP);
  return 0;
}

// The first process sends it, so that the receiver sees the pid that it knows. If the signal is for this
// program too, it is pending by the time that the call returns. `info` is the argument that points at one, or
// 0.
long send_from_first_process(const Call& call, size_t info) {
  siginfo_t copy{};
  if (info != 0 && call[info] != 0 && !read_user(copy, call[info])) return -EFAULT;
  return on_supervisor([call = call, copy, info]() mutable {
    if (info != 0 && call[info] != 0) call[info] = os::to_word(&copy);
    const long result = call_directly(call);
    route_pending_signals();
    return result;
  });
}

// The flags of pidfd_send_signal, and the numbers that stand for descriptors. They came with Linux 6.9
// and 6.15.
constexpr long kToThread = 1;
constexpr long kToGroup = 4;
constexpr int kOwnThread = -10000;
constexpr int kOwnProcess = -10001;

bool aims_at_thread(const Call& call) {
  if (call[3] != 0) return call[3] == kToThread;
  // PIDFD_THREAD is O_EXCL.
  return call.integer(0) == kOwnThread ||
         (call.integer(0) >= 0 && (os::sys(SYS_fcntl, call[0], F_GETFL) & O_EXCL) != 0);
}

}  // namespace

pid_t pid_behind(int descriptor) {
  if (descriptor == kOwnThread) return self.thread->pid;
  if (descriptor == kOwnProcess) return family.root;
  const uint64_t pid = os::read_fact(descriptor, "Pid:", 10).value_or(0);
  if (pid != 0) return static_cast<pid_t>(pid);
  const os::Text path = os::path_of(descriptor);
  std::string_view name = os::base_name_of(path.view());
  return static_cast<pid_t>(os::take_number(name));
}

bool is_worker_of(pid_t program, pid_t thread) {
  constexpr size_t kExitSignal = 38;
  if (program <= 0 || thread <= 0) return false;
  const os::ProcessStatus status(thread);
  return std::cmp_equal(status[os::ProcessStatus::kParent], program) &&
         status[kExitSignal] == kWorkerExitSignal;
}

long on_kill(Call& call) {
  const pid_t pid = call.integer(0);
  const bool has_info = call.number == SYS_rt_sigqueueinfo;
  if (has_info && call[2] == 0) return -EFAULT;
  if (pid == family.root || find_live_thread(pid) != nullptr)
    return send(call.integer(1), SI_USER, has_info ? call[2] : 0, nullptr);
  return send_from_first_process(call, has_info ? 2 : 0);
}

long on_thread_kill(Call& call) {
  const size_t first = call.number == SYS_tkill ? 0 : 1;
  const size_t info = call.number == SYS_rt_tgsigqueueinfo ? 3 : 0;
  if (call.integer(first) <= 0 || call.integer(0) <= 0) return -EINVAL;
  Thread* target = find_live_thread(call.integer(first));
  const bool for_this_program = call.number == SYS_tkill ? target != nullptr : call.integer(0) == family.root;
  if (for_this_program)
    return target == nullptr ? -ESRCH
                             : send(call.integer(first + 1), SI_TKILL, info != 0 ? call[info] : 0, target);
  const long result = send_from_first_process(call, info);
  if (result != -ESRCH || first == 0 || !is_worker_of(call.integer(0), call.integer(1))) return result;
  call[0] = call[1];
  return send_from_first_process(call, info);
}

long on_pidfd_signal(Call& call) {
  // The kernel checks the descriptor and the flags.
  if (const long result = os::sys(SYS_pidfd_send_signal, call[0], 0, nullptr, call[3]); result != 0)
    return result;
  const pid_t pid = pid_behind(call.integer(0));
  Thread* thread = find_live_thread(pid);
  if (call[3] == kToGroup || (thread == nullptr && pid != family.root))
    return send_from_first_process(call, 2);
  if (siginfo_t info{}; call[2] != 0 && read_user(info, call[2]) && info.si_signo != call.integer(1))
    return -EINVAL;
  return aims_at_thread(call) ? send(call.integer(1), SI_TKILL, call[2], thread)
                              : send(call.integer(1), SI_USER, call[2], nullptr);
}

}  // namespace nv::process

#include "tracer.h"

#include <sys/ptrace.h>
#include <sys/wait.h>

#include <csignal>

namespace bench {
namespace {

constexpr int kSystemCallStop = SIGTRAP | 0x80;
constexpr long kOptions = PTRACE_O_TRACESYSGOOD | PTRACE_O_TRACECLONE | PTRACE_O_TRACEFORK |
                          PTRACE_O_TRACEVFORK | PTRACE_O_EXITKILL;

bool is_entering_a_call(pid_t thread) {
  __ptrace_syscall_info info = {};
  require(ptrace(PTRACE_GET_SYSCALL_INFO, thread, sizeof info, &info) > 0, "PTRACE_GET_SYSCALL_INFO");
  return info.op == PTRACE_SYSCALL_INFO_ENTRY;
}

// ptrace makes these stops itself: for calls, for events, and for each new thread.
bool is_for_the_tracer(int signal) {
  return signal == kSystemCallStop || signal == SIGTRAP || signal == SIGSTOP;
}

// This may fail, for a thread that the program's exit has killed meanwhile.
void resume(pid_t thread, long signal) { ptrace(PTRACE_SYSCALL, thread, nullptr, signal); }

}  // namespace

KernelEntries count_kernel_entries(const Subject& subject, Side side, const std::string& operation,
                                   long count) {
  const pid_t first = subject.start(side, {operation, std::to_string(count)}, Tracing::kOn);
  int status = 0;
  require(waitpid(first, &status, 0) == first, "waitpid");
  require(ptrace(PTRACE_SETOPTIONS, first, nullptr, kOptions) == 0, "ptrace");
  resume(first, 0);

  KernelEntries entries;
  int first_status = -1;
  for (pid_t thread = 0; (thread = waitpid(-1, &status, __WALL)) > 0;) {
    if (!WIFSTOPPED(status)) {
      if (thread == first) first_status = status;
      continue;
    }
    const int signal = WSTOPSIG(status);
    // The thread is stopped, so it cannot be changing its mark.
    if (thread == subject.measured_thread()) {
      entries.system_calls += signal == kSystemCallStop && is_entering_a_call(thread);
      entries.sigsegv += signal == SIGSEGV;
      entries.sigsys += signal == SIGSYS;
    }
    resume(thread, is_for_the_tracer(signal) ? 0 : signal);
  }
  subject.check_run(side, first_status);
  return entries;
}

}  // namespace bench

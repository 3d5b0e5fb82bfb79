#include "resume/power_cuts/recorder/tracer.h"

#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/wait.h>

namespace nvtest {
namespace {

constexpr int kCallStop = SIGTRAP | 0x80;

// A thread that is killed in a call stops once more as it exits, and its registers then hold the result.
constexpr long kOptions = PTRACE_O_TRACESECCOMP | PTRACE_O_TRACESYSGOOD | PTRACE_O_TRACECLONE |
                          PTRACE_O_TRACEFORK | PTRACE_O_TRACEVFORK | PTRACE_O_TRACEEXIT | PTRACE_O_EXITKILL;

// Nothing, if the thread has just been killed.
std::optional<user_regs_struct> registers_of(pid_t thread) {
  user_regs_struct registers{};
  if (ptrace(PTRACE_GETREGS, thread, nullptr, &registers) != 0) return {};
  return registers;
}

bool is_in_sync(pid_t thread) {
  const auto call = registers_of(thread).value_or(user_regs_struct{}).orig_rax;
  return call == SYS_fsync || call == SYS_fdatasync || call == SYS_syncfs;
}

sigset_t news_of_children() {
  sigset_t signals;
  sigemptyset(&signals);
  sigaddset(&signals, SIGCHLD);
  return signals;
}

}  // namespace

Tracer::Tracer(pid_t child, std::filesystem::path root, bool has_slow_syncs, Listener listener)
    : child_(child),
      root_(std::move(root)),
      has_slow_syncs_(has_slow_syncs),
      listener_(std::move(listener)),
      random_(child) {
  or_throw(ptrace(PTRACE_SEIZE, child, nullptr, kOptions), "ptrace");
}

// Returns 0 if a delay may be over, and -1 if no process is left.
pid_t Tracer::wait(int& status) const {
  const pid_t thread = TEMP_FAILURE_RETRY(waitpid(-1, &status, __WALL | (delayed_.empty() ? 0 : WNOHANG)));
  constexpr timespec kTick{0, 500'000};
  const sigset_t news = news_of_children();
  if (thread == 0) sigtimedwait(&news, nullptr, &kTick);
  return thread;
}

int Tracer::run() {
  const sigset_t news = news_of_children();
  sigprocmask(SIG_BLOCK, &news, nullptr);
  int child_status = 0;
  int status = 0;
  for (pid_t thread = 0; (thread = wait(status)) >= 0;) {
    // One that was kept waiting has been killed.
    std::erase(waiting_, thread);
    delayed_.erase(thread);
    if (thread != 0 && WIFSTOPPED(status)) {
      on_stop(thread, status);
    } else if (thread != 0) {
      if (thread == child_) child_status = status;
      if (thread == calling_) calling_ = 0;
    }
    end_delays();
    for (; calling_ == 0 && !waiting_.empty(); waiting_.pop_front()) begin_call(waiting_.front());
  }
  return child_status;
}

void Tracer::on_stop(pid_t thread, int status) {
  const int event = status >> 16;
  const int signal = WSTOPSIG(status);
  if (thread == calling_ && !end_call()) return;
  const bool is_before_call = event == PTRACE_EVENT_SECCOMP;
  if ((is_before_call || signal == kCallStop) && delays(thread, is_before_call)) return;
  if (is_before_call) return waiting_.push_back(thread);
  const bool is_group_stop = event == PTRACE_EVENT_STOP && signal != SIGTRAP;
  const long passed_on = event == 0 && signal != kCallStop ? signal : 0;
  ptrace(is_group_stop ? PTRACE_LISTEN : PTRACE_CONT, thread, nullptr, passed_on);
}

bool Tracer::delays(pid_t thread, bool is_before_call) {
  constexpr unsigned kOdds = 12;
  constexpr unsigned kMostMicroseconds = 8000;
  if (!has_slow_syncs_ || random_() % kOdds != 0 || !is_in_sync(thread)) return false;
  delayed_[thread] = {Clock::now() + std::chrono::microseconds(random_() % kMostMicroseconds),
                      is_before_call};
  return true;
}

void Tracer::end_delays() {
  const Clock::time_point now = Clock::now();
  for (const auto& [thread, delay] : delayed_) {
    if (delay.end > now) continue;
    if (delay.is_before_call) {
      waiting_.push_back(thread);
    } else {
      ptrace(PTRACE_CONT, thread, nullptr, nullptr);
    }
  }
  std::erase_if(delayed_, [&](const auto& each) { return each.second.end <= now; });
}

void Tracer::begin_call(pid_t thread) {
  const auto registers = registers_of(thread);
  if (!registers) return;
  outcome_ = examine(Tracee(thread, *registers), root_);
  if (outcome_) calling_ = thread;
  ptrace(outcome_ ? PTRACE_SYSCALL : PTRACE_CONT, thread, nullptr, nullptr);
}

bool Tracer::end_call() {
  const auto registers = registers_of(calling_);
  if (!registers) return false;
  calling_ = 0;
  const auto result = static_cast<long>(registers->rax);
  if (const auto operation = result >= 0 ? outcome_(result) : std::nullopt) listener_(*operation);
  return true;
}

}  // namespace nvtest

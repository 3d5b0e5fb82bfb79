#include "process/standstill.h"

#include <linux/futex.h>

#include "os/files/process_status.h"
#include "process/own_channels.h"
#include "process/signals/queues.h"

namespace nv::process {
namespace {

// A program that goes on only after one of these has been stuck all the same.
constexpr SignalSet kEndings =
    kFaults | bit(SIGABRT) | bit(SIGINT) | bit(SIGTERM) | bit(SIGHUP) | bit(SIGQUIT) | bit(SIGPIPE);
// The C library sends these from one thread to another.
constexpr SignalSet kInternalSignals = bit(32) | bit(33);

// A handler may post a semaphore, write to a pipe, or end a pause.
bool may_handler_wake() {
  for (int signal = 1; signal <= kSignalCount; ++signal) {
    if ((bit(signal) & (kEndings | kInternalSignals)) == 0 && peek_action(signal).handler > kIgnore)
      return true;
  }
  return false;
}

// The word on which the thread sleeps with no timeout, or 0.
long awaited_word(const CurrentCall& call) {
  if (call.number != SYS_futex || call.arguments[3] != 0) return 0;
  const long operation = call.arguments[1] & FUTEX_CMD_MASK;
  const bool waits = operation == FUTEX_WAIT || operation == FUTEX_WAIT_BITSET ||
                     operation == FUTEX_LOCK_PI || operation == FUTEX_LOCK_PI2;
  return waits ? call.arguments[0].load() : 0;
}

const Thread* joined_by(const Thread& thread) {
  const long word = awaited_word(thread.call);
  for (const Thread& other : all_threads()) {
    if (word != 0 && other.live() && other.exit_word == word) return &other;
  }
  return nullptr;
}

bool polls_for_another_thread(const CurrentCall& call) {
  return !may_handler_wake() && awaits_only_own_channels(call.arguments[0], call.arguments[1]);
}

bool reads_from_another_thread(const CurrentCall& call) {
  return !may_handler_wake() && is_own_channel(static_cast<int>(call.arguments[0]));
}

bool selects_for_another_thread(const CurrentCall& call) {
  return call.arguments[3] == 0 && !may_handler_wake() &&
         selects_only_own_channels(static_cast<int>(call.arguments[0]), call.arguments[1], call.arguments[2]);
}

bool needs_another_thread(const Thread& thread) {
  const CurrentCall& call = thread.call;
  switch (call.number) {
    case SYS_futex:
      return awaited_word(call) != 0 &&
             ((call.arguments[1] & FUTEX_PRIVATE_FLAG) != 0 || joined_by(thread) != nullptr) &&
             !(call.is_for_semaphore && may_handler_wake());
    case SYS_read:
    case SYS_readv:
    case SYS_recvfrom:
    case SYS_recvmsg: return reads_from_another_thread(call);
    case SYS_poll: return static_cast<int>(call.arguments[2]) < 0 && polls_for_another_thread(call);
    case SYS_ppoll: return call.arguments[2] == 0 && polls_for_another_thread(call);
    case SYS_select:
    case SYS_pselect6: return selects_for_another_thread(call);
    case SYS_epoll_wait:
    case SYS_epoll_pwait: return static_cast<int>(call.arguments[3]) < 0 && reads_from_another_thread(call);
    case SYS_epoll_pwait2: return call.arguments[3] == 0 && reads_from_another_thread(call);
    case SYS_rt_sigtimedwait:
      return call.arguments[2] == 0 && (thread.awaited & ~kEndings) == 0 && !may_handler_wake();
    case SYS_rt_sigsuspend:
    case SYS_pause: return !may_handler_wake();
    default: return false;
  }
}

// One that has been woken, and has yet to run, is no longer asleep for the kernel.
bool is_asleep_in_kernel(const Thread& thread) {
  return os::ProcessStatus(thread.pid)[os::ProcessStatus::kState] == 'S';
}

bool is_in_call(const Thread& thread) {
  return thread.call.number != CurrentCall::kNone && thread.activity == Activity::kBlocked;
}

// Serial numbers and counts of regions only grow, so their sum changes whenever one does.
uint64_t take_fingerprint() {
  constexpr uint64_t kWeight = uint64_t{1} << 32;
  uint64_t sum = 0;
  for (const Thread& thread : all_threads()) {
    sum += thread.counters[config::Counter::kRegions];
    if (&thread != self.thread && thread.live() && is_in_call(thread))
      sum += (thread.index() + 1) * kWeight + thread.call.serial;
  }
  return sum;
}

}  // namespace

bool awaits_callers_exit(const Thread& thread) {
  const Thread* joined = joined_by(thread);
  for (size_t step = 0; joined != nullptr && step < all_threads().size(); ++step) {
    if (joined == self.thread) return true;
    joined = joined_by(*joined);
  }
  return false;
}

bool Standstill::is_asleep(const Thread& thread) {
  return is_in_call(thread) && needs_another_thread(thread) && is_asleep_in_kernel(thread);
}

Standstill::~Standstill() { self.thread->vain_since = 0ns; }

// While the fingerprint stays the same, no sleeper has run and no region has ended. So a thread whose spell
// began meanwhile, and was in vain, is still waiting.
bool Standstill::after_vain_spell(Duration spell_start) {
  self.thread->vain_since = spell_start;
  const uint64_t fingerprint = take_fingerprint();
  if (std::exchange(fingerprint_, fingerprint) != fingerprint || unchanged_since_ == os::kForever) {
    unchanged_since_ = os::now();
    return false;
  }
  const auto is_stuck = [&](const Thread& thread) {
    return !thread.live() || thread.vain_since.load() >= unchanged_since_ || is_asleep(thread);
  };
  return std::ranges::all_of(all_threads(), is_stuck) && take_fingerprint() == fingerprint;
}

}  // namespace nv::process

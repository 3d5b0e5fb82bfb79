#include "process/signals/queues.h"

#include <bit>

#include "process/life/supervisor.h"
#include "process/signals/signalfd.h"
#include "process/signals/timers/timers.h"

namespace nv::process {
namespace {

constexpr int kFirstRealTime = 32;
constexpr SignalSet kIgnoredByDefault = bit(SIGCHLD) | bit(SIGCONT) | bit(SIGURG) | bit(SIGWINCH);
constexpr SignalSet kStops = bit(SIGTSTP) | bit(SIGTTIN) | bit(SIGTTOU);

// Numbered from 1, so that 0 can end a list.
struct Node {
  siginfo_t info;
  uint32_t next;
};

struct Queues {
  os::Lock lock;
  Action actions[kSignalCount + 1];
  SignalQueue for_process;
  Node nodes[1 << 16];
  uint32_t nodes_used;
  uint32_t free_nodes;

  void drop_pending() {
    lock.reset();
    for_process.set = 0;
    for_process.first = nodes_used = free_nodes = 0;
  }
};
NV_SHARED_STATE(Queues, queues, /*fork=*/&Queues::drop_pending, /*resume=*/os::kKept);

bool push(SignalQueue& queue, const siginfo_t& info) {
  uint32_t* link = &queue.first;
  for (; *link != 0; link = &queues.nodes[*link].next) {
    siginfo_t& queued = queues.nodes[*link].info;
    if (queued.si_signo != info.si_signo) continue;
    if (info.si_code == SI_TIMER && queued.si_code == SI_TIMER && queued.si_timerid == info.si_timerid) {
      queued.si_overrun += 1 + info.si_overrun;
      return true;
    }
    if (info.si_signo < kFirstRealTime) return true;
  }
  if (queues.free_nodes == 0 && queues.nodes_used + 1 == std::size(queues.nodes)) return false;
  *link = queues.free_nodes != 0 ? std::exchange(queues.free_nodes, queues.nodes[queues.free_nodes].next)
                                 : ++queues.nodes_used;
  queues.nodes[*link] = {info, 0};
  queue.set |= bit(info.si_signo);
  return true;
}

siginfo_t pop(SignalQueue& queue, int signal) {
  uint32_t* link = &queue.first;
  while (queues.nodes[*link].info.si_signo != signal) link = &queues.nodes[*link].next;
  const uint32_t taken = std::exchange(*link, queues.nodes[*link].next);
  uint32_t another = *link;
  while (another != 0 && queues.nodes[another].info.si_signo != signal) another = queues.nodes[another].next;
  if (another == 0) queue.set &= ~bit(signal);
  queues.nodes[taken].next = std::exchange(queues.free_nodes, taken);
  return queues.nodes[taken].info;
}

int first_of(SignalSet set) { return std::countr_zero((set & kFaults) != 0 ? set & kFaults : set) + 1; }

void discard(SignalQueue& queue, SignalSet signals) {
  while ((queue.set & signals) != 0) pop(queue, first_of(queue.set & signals));
}

void discard_everywhere(SignalSet signals) {
  discard(queues.for_process, signals);
  for (Thread& thread : all_threads()) discard(thread.pending, signals);
}

void alert(Thread& thread, Caller caller) {
  if (caller == Caller::kProgramThread && &thread == self.thread) {
    self.attention = true;
  } else {
    interrupt(thread);
  }
}

// As the kernel does, this prefers the main thread.
void find_taker(int signal, Caller caller) {
  const std::span<Thread> threads = all_threads();
  const auto taker =
      std::ranges::find_if(threads, [&](const Thread& thread) { return accepts(thread, signal); });
  if (taker != threads.end()) alert(*taker, caller);
}

}  // namespace

SignalLock::SignalLock(Caller caller) {
  if (caller == Caller::kProgramThread) {
    queues.lock.lock();
  } else {
    lock_as_supervisor(queues.lock);
  }
}

SignalLock::~SignalLock() {
  update_signalfds();
  queues.lock.unlock();
}

bool accepts(const Thread& thread, int signal) {
  return thread.live() && thread.pid > 0 && ((~thread.mask | thread.awaited) & bit(signal)) != 0;
}

bool has_no_effect(int signal, const Action& action) {
  return action.handler == kIgnore || (action.handler == kDefault && (bit(signal) & kIgnoredByDefault) != 0);
}

Action peek_action(int signal) { return queues.actions[signal]; }

Action exchange_action(int signal, const Action* action) {
  const SignalLock locked;
  if (action == nullptr) return queues.actions[signal];
  if (has_no_effect(signal, *action)) discard_everywhere(bit(signal));
  return std::exchange(queues.actions[signal], *action);
}

long post_signal(const siginfo_t& info, Thread* target, Caller caller) {
  const int signal = info.si_signo;
  const SignalLock locked(caller);
  if (target != nullptr && !target->live()) return -ESRCH;
  if (signal == SIGCONT) discard_everywhere(kStops);
  if ((bit(signal) & kStops) != 0) discard_everywhere(bit(SIGCONT));
  const Thread& judge = target != nullptr ? *target : thread_table[kMainThread];
  if (has_no_effect(signal, queues.actions[signal]) && (judge.mask & bit(signal)) == 0) return 0;
  if (!push(target != nullptr ? target->pending : queues.for_process, info)) return -EAGAIN;
  if (target == nullptr) {
    find_taker(signal, caller);
  } else if (accepts(*target, signal)) {
    alert(*target, caller);
  }
  return 0;
}

SignalSet pending_signals() { return self.thread->pending.set | queues.for_process.set; }

SignalSet pending_for_process() { return queues.for_process.set; }

SignalSet pending_anywhere() {
  SignalSet pending = queues.for_process.set;
  for (const Thread& thread : all_threads()) pending |= thread.pending.set;
  return pending;
}

std::optional<Taken> take_signal(SignalSet wanted, bool runs_handler) {
  if ((pending_signals() & wanted) == 0) return std::nullopt;
  const SignalLock locked;
  for (SignalQueue* queue : {&self.thread->pending, &queues.for_process}) {
    if ((queue->set & wanted) == 0) continue;
    const int signal = first_of(queue->set & wanted);
    const Taken taken{pop(*queue, signal), queues.actions[signal]};
    if (taken.info.si_code == SI_TIMER) note_overrun(taken.info.si_timerid, taken.info.si_overrun);
    if (runs_handler && taken.action.handler > kIgnore && (taken.action.flags & SA_RESETHAND) != 0) {
      queues.actions[signal].handler = kDefault;
    }
    return taken;
  }
  return std::nullopt;
}

// The mask is stored before the queues are read, and a sender queues before it reads masks: one sees the
// other.
void set_mask(SignalSet mask) {
  mask &= ~kUnblockable;
  self.thread->mask = mask;
  if ((pending_signals() & ~mask) != 0) self.attention = true;
  for (SignalSet left = queues.for_process.set & mask; left != 0; left &= left - 1) {
    find_taker(std::countr_zero(left) + 1, Caller::kProgramThread);
  }
}

void abandon_signals(Life next) {
  set_mask(~SignalSet{0});
  const SignalLock locked;
  discard(self.thread->pending, ~SignalSet{0});
  self.thread->life = next;
}

}  // namespace nv::process

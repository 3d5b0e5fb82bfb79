// The real signals beneath the program's virtual ones.
//
// Every process of the program has one handler for every signal, on a stack of the runtime's. The supervisor
// takes what is sent to the program's pid, so the main thread blocks that.
#pragma once

#include <csignal>

#include "os/pinned.h"
#include "os/range.h"
#include "process/threads.h"

namespace nv::process {

constexpr int kSignalCount = 64;
// The program can use these as well: the runtime's own are told apart; see own_signals.h.
constexpr int kPokeSignal = 64;
constexpr int kSupervisorSignal = 63;
// Ignored by default, since workers that die in an exec send it to the new program.
constexpr int kWorkerExitSignal = SIGURG;

constexpr SignalSet bit(int signal) { return SignalSet{1} << ((signal - 1) & 63); }
constexpr SignalSet kUnblockable = bit(SIGKILL) | bit(SIGSTOP);
constexpr SignalSet kFaults =
    bit(SIGSEGV) | bit(SIGBUS) | bit(SIGILL) | bit(SIGFPE) | bit(SIGTRAP) | bit(SIGSYS);
constexpr SignalSet kAsynchronous = ~(kFaults | kUnblockable);
constexpr SignalSet kTerminalAccess = bit(SIGTTIN) | bit(SIGTTOU);
// The kernel sends these to the thread whose system call caused them.
constexpr SignalSet kCausedByCalls = bit(SIGPIPE) | bit(SIGXFSZ);
constexpr SignalSet kBlockedByMainThread =
    kAsynchronous & ~(bit(kPokeSignal) | kCausedByCalls | kTerminalAccess);

// The kernel's struct sigaction.
struct Action {
  Address handler;
  uint64_t flags;
  Address restorer;
  SignalSet mask;
};
constexpr Address kDefault = 0;
constexpr Address kIgnore = 1;
constexpr uint64_t kHasRestorer = 0x04000000;

// The mask that a thread gets when its handler returns. The kernel's is the first word of the C library's.
inline void set_saved_mask(ucontext_t& context, SignalSet mask) {
  *reinterpret_cast<SignalSet*>(&context.uc_sigmask) = mask;
}

// Returns the old mask.
SignalSet set_real_mask(SignalSet mask);
void set_real_action(int signal, const Action& action);
// The real mask that the calling thread should have outside the runtime's handlers.
SignalSet resting_mask();
// The kernel looks at the real mask to decide whether a background job may use its terminal.
void mirror_job_control();

// When the runtime wakes: makes the program's actions, mask and alternate stack virtual.
void take_over_signals();
// In a process in which they are virtual already.
void install_real_handlers();
// In a new thread.
void use_signal_stack();
// In a child: makes the program's actions real again. A vfork child keeps our handler for faults.
void hand_back_actions(bool keep_faults);

// A trap's handler runs with signals blocked. This lets them in while it sleeps on the program's behalf.
class Unmasked : os::Pinned {
 public:
  Unmasked();
  ~Unmasked();

 private:
  bool was_masked_;
};

}  // namespace nv::process

// Telling a thread that sleeps for long from one that can never wake.
//
// The answers err on one side only: a thread that spins, naps, has a timeout or listens to the outside world
// may always go on.
#pragma once

#include "os/clock.h"
#include "process/self.h"

namespace nv::process {

// The gate calls these around each system call that it makes for the program.
[[gnu::always_inline]] inline void note_call(long number, const long* arguments) {
  CurrentCall& call = self.thread->call;
  call.serial.store(call.serial.load(std::memory_order_relaxed) + 1, std::memory_order_relaxed);
  call.arguments[0].store(arguments[0], std::memory_order_relaxed);
  call.arguments[1].store(arguments[1], std::memory_order_relaxed);
  call.arguments[2].store(arguments[2], std::memory_order_relaxed);
  // Of the last two that a select has, it only matters whether either is given.
  const long fifth = number == SYS_select || number == SYS_pselect6 ? arguments[4] : 0;
  call.arguments[3].store(arguments[3] | fifth, std::memory_order_relaxed);
  call.number.store(number, std::memory_order_release);
}
[[gnu::always_inline]] inline void note_return() {
  self.thread->call.number.store(CurrentCall::kNone, std::memory_order_release);
}

// Whether the thread is joining the caller, or a thread that is, and so on.
bool awaits_callers_exit(const Thread& thread);

// For a thread that waits, in spells, for something that another thread's program code must do.
class Standstill {
 public:
  ~Standstill();

  // Call it after each spell that was in vain. Returns true once every other thread is asleep where only
  // another of the program's threads could wake it, or waits in vain like this one.
  bool after_vain_spell(Duration spell_start);
  // Whether the thread is one of those sleepers.
  static bool is_asleep(const Thread& thread);

 private:
  uint64_t fingerprint_ = 0;  // Of who sleeps in which call.
  Duration unchanged_since_ = os::kForever;
};

}  // namespace nv::process

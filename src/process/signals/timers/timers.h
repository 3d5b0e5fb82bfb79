// Timers and queue notifications. They belong to the first process, so the supervisor makes the calls.
#pragma once

#include <csignal>
#include <optional>
#include <span>

#include "process/signals/timers/cpu_alarm.h"

namespace nv::process {

// On the supervisor: the id of the thread that a timer's signal is meant for, or 0 if it is for the process.
pid_t timer_target(const siginfo_t& info);
// On the supervisor: sends the signals of those on the program's CPU time, and shortens `sleep` to when it
// must be called again.
void tend_timers(Duration& sleep);
// When a thread takes the timer's signal, or sets the timer.
void note_overrun(uint32_t timer, int count);

// The kernel cannot aim a timer at a thread of another process, so the supervisor passes its signals on.
// Timers on CPU clocks are entered too, and all others only if an observer snapshots the process.
struct Timer {
  bool is_used;
  int id;
  pid_t thread;  // Its id, or 0 if the timer is for the process.
  clockid_t clock;
  pid_t timed_thread;  // The id of the one whose CPU time the clock counts, or 0.
  sigevent event;
  bool has_event;
  Duration earlier;  // See earlier_cpu_time().
  // On the whole program's CPU time. The kernel's timer then only provides the id.
  std::optional<CpuAlarm> alarm;

  long create(int& created) const {
    return os::sys(SYS_timer_create, clock, has_event ? &event : nullptr, &created);
  }
};

constexpr size_t kMostTimers = 1024;
// For the supervisor, or whoever holds it still.
std::span<Timer> timer_table();

}  // namespace nv::process

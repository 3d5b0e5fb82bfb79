// Time, without the C library: its clock_gettime may fall back to a system call that the gate would see.
#pragma once

#include <chrono>
#include <ctime>

#include "os/state.h"
#include "os/syscall.h"

namespace nv {

using Duration = std::chrono::nanoseconds;
using namespace std::chrono_literals;

}  // namespace nv

namespace nv::os {

constexpr Duration kForever = Duration::max() / 2;

constexpr timespec to_timespec(Duration time) {
  return {time.count() / std::nano::den, time.count() % std::nano::den};
}

constexpr Duration to_duration(const timespec& time) {
  if (time.tv_sec >= kForever.count() / std::nano::den) return kForever;
  return std::chrono::seconds(time.tv_sec) + Duration(time.tv_nsec);
}

inline Duration read_clock(clockid_t clock) {
  timespec time{};
  sys(SYS_clock_gettime, clock, &time);
  return to_duration(time);
}

// What a resumed process adds to the machine's monotonic clock, so that its own goes on where it
// was.
NV_EXTERN Duration monotonic_shift;

inline Duration now() { return read_clock(CLOCK_MONOTONIC) + monotonic_shift; }

// May return early.
inline void sleep_for(Duration time) {
  const timespec request = to_timespec(time);
  sys(SYS_nanosleep, &request, nullptr);
}

// For what nobody announces. Returns whether the condition came to hold in time.
template <class Condition>
bool poll_until(Condition holds, Duration patience, Duration pause = 1ms) {
  for (const Duration deadline = now() + patience; !holds(); sleep_for(pause)) {
    if (now() >= deadline) return false;
  }
  return true;
}

}  // namespace nv::os

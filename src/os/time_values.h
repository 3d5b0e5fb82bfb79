// The kernel's other forms of time.
#pragma once

#include <sys/time.h>

#include <algorithm>

#include "os/clock.h"

namespace nv::os {

constexpr bool is_valid(const timespec& time) {
  return time.tv_sec >= 0 && time.tv_nsec >= 0 && time.tv_nsec < std::nano::den;
}

constexpr Duration to_duration(const timeval& time) {
  return to_duration(timespec{time.tv_sec, time.tv_usec * 1000});
}

constexpr timeval to_timeval(Duration time) {
  const timespec precise = to_timespec(std::max(time, 0ns));
  return {precise.tv_sec, precise.tv_nsec / 1000};
}

// In the unit of times() and /proc.
constexpr long to_ticks(const timeval& time) { return to_duration(time) / 10ms; }

}  // namespace nv::os

// Waiting with a deadline, so that a hang becomes a failure.
#pragma once

#include <algorithm>
#include <chrono>
#include <thread>

namespace nvtest {

using Duration = std::chrono::milliseconds;
inline constexpr Duration kDefaultDeadline = std::chrono::seconds(60);

// Polls until `condition` holds. Returns false if the deadline passes first.
template <class Condition>
bool eventually(Condition condition, Duration deadline = kDefaultDeadline) {
  constexpr std::chrono::microseconds kLongestPause(2000);
  const auto end = std::chrono::steady_clock::now() + deadline;
  for (std::chrono::microseconds pause(100); !condition(); pause = std::min(pause * 2, kLongestPause)) {
    if (std::chrono::steady_clock::now() >= end) return false;
    std::this_thread::sleep_for(pause);
  }
  return true;
}

}  // namespace nvtest

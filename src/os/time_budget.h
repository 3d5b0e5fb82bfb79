// Keeps work that could be left out to a hundredth of the time.
#pragma once

#include <algorithm>

#include "os/clock.h"
#include "os/cpu.h"

namespace nv::os {

// All times that one budget is given must come from one clock.
class TimeBudget {
 public:
  // Whether the work so far has been paid for, except for at most `advance` of it.
  bool allows(Duration now, Duration advance) const { return paid_at_ < now + kParts * advance; }
  void spend(Duration now, Duration cost) { paid_at_ = std::max(paid_at_, now) + kParts * cost; }

 private:
  static constexpr int kParts = 100;

  Duration paid_at_{};
};

// A clock for budgets on paths that cannot afford a system call. It is right for a CPU of 3 GHz.
inline Duration rough_now() { return Duration(cycles() / 3); }

}  // namespace nv::os

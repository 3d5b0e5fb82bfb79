// A timer on the CPU time of the whole program. The kernel has no such clock, so the supervisor keeps it.
#pragma once

#include "process/calls/cpu_time.h"

namespace nv::process {

class CpuAlarm {
 public:
  struct Setting {
    Duration interval;
    Duration value;  // 0 if it is not armed.
  };

  constexpr CpuAlarm() = default;
  constexpr explicit CpuAlarm(CpuKind kind) : kind_(kind) {}

  void set(Setting setting, bool is_absolute) {
    interval_ = setting.value == 0ns ? 0ns : setting.interval;
    due_ = setting.value == 0ns || is_absolute ? setting.value : program_cpu_time(kind_) + setting.value;
  }
  Setting get() const {
    return {interval_, due_ == 0ns ? 0ns : std::max<Duration>(due_ - program_cpu_time(kind_), 1us)};
  }

  // Returns how often it has expired since the last call, and shortens `sleep` to when it must be called
  // again.
  long take_expirations(Duration& sleep) {
    if (due_ == 0ns) return 0;
    const Duration now = program_cpu_time(kind_);
    long count = 0;
    if (now >= due_) {
      count = interval_ == 0ns ? 1 : 1 + (now - due_) / interval_;
      due_ = interval_ == 0ns ? 0ns : due_ + count * interval_;
    }
    if (due_ != 0ns) sleep = std::min(sleep, real_time_for(due_ - now));
    return count;
  }

 private:
  CpuKind kind_ = kPrecise;
  Duration due_{};
  Duration interval_{};
};

}  // namespace nv::process

// Follows a process and all that it starts, and passes their signals on.
//
// Only one call that concerns the recorded directory runs at a time, so the order of the operations is the
// order in which they took effect.
#pragma once

#include <chrono>
#include <deque>
#include <map>
#include <random>

#include "resume/power_cuts/recorder/calls.h"

namespace nvtest {

class Tracer {
 public:
  using Listener = std::function<void(const Operation&)>;

  // The child must not have installed its filter yet. With `has_slow_syncs`, some syncs take milliseconds
  // before or after they take effect, as on a disk, and the other threads run on.
  Tracer(pid_t child, std::filesystem::path root, bool has_slow_syncs, Listener listener);

  // Returns the child's wait status, once every process has ended.
  int run();

 private:
  using Clock = std::chrono::steady_clock;
  struct Delay {
    Clock::time_point end;
    bool is_before_call;
  };

  pid_t wait(int& status) const;
  void on_stop(pid_t thread, int status);
  bool delays(pid_t thread, bool is_before_call);
  void end_delays();
  void begin_call(pid_t thread);
  bool end_call();

  pid_t child_;
  std::filesystem::path root_;
  bool has_slow_syncs_;
  Listener listener_;
  std::minstd_rand random_;
  std::map<pid_t, Delay> delayed_;
  std::deque<pid_t> waiting_;
  pid_t calling_ = 0;
  Outcome outcome_;
};

}  // namespace nvtest

// When a background thread takes its next snapshot: once the program has run for long enough to afford it.
//
// The thread estimates what a snapshot would cost, from UnitCosts that it measures, and asks
// time_until_due(). Times are passed in, and must all come from one clock.
#pragma once

#include <algorithm>
#include <optional>
#include <utility>

#include "os/clock.h"

namespace nv::snapshot {

// What one page or chunk costs. It is a guess until it has been measured.
class UnitCost {
 public:
  // Fewer units than `fewest` say nothing about what each costs.
  constexpr UnitCost(Duration guess, size_t fewest) : each_(guess), fewest_(fewest) {}

  // Returns whether there were enough.
  bool measure(Duration total, size_t units) {
    if (units >= fewest_) each_ = total / static_cast<Duration::rep>(units);
    return units >= fewest_;
  }
  Duration of(size_t units) const { return static_cast<Duration::rep>(units) * each_; }

 private:
  Duration each_;
  size_t fewest_;
};

struct Pace {
  int parts = 0;  // Snapshots take one part in this many of the time.
  Duration shortest{};
  Duration longest{};
  // However cheap snapshots are, a program that has run for long can wait for a hundredth of that time, up to
  // this.
  Duration longest_for_age{};
  std::optional<Duration> interval{};  // The user's, which overrides all the rest.
};

class Scheduler {
 public:
  // Keeps the age and the debt, which outlast a run of a program that is brought back from a snapshot.
  void start(const Pace& pace, Duration now) {
    pace_ = pace;
    since_ = earliest_ = now;
  }

  // Is 0 or less once a snapshot with that cost is due.
  Duration time_until_due(Duration now, Duration expected_cost = 0ns) const {
    return std::max(earliest_, since_ + interval_for(expected_cost + debt_)) - now;
  }
  Duration interval_for(Duration cost) const {
    const Duration shortest = std::max(pace_.shortest, std::min(age_ / 100, pace_.longest_for_age));
    return pace_.interval.value_or(std::clamp(pace_.parts * cost, shortest, pace_.longest));
  }

  // The next interval counts from now. Returns how long the last one was.
  Duration restart(Duration now) { return now - std::exchange(since_, now); }
  // Nothing is due before then, however cheap.
  void put_off_until(Duration time) { earliest_ = time; }
  // Ages the program by an interval. What that has not paid of the cost is a debt, which lengthens the next.
  void charge(Duration cost, Duration interval) {
    age_ += interval;
    debt_ = std::max(0ns, debt_ + cost - interval / pace_.parts);
  }

 private:
  Pace pace_;
  Duration since_{};
  Duration earliest_{};
  Duration age_{};
  Duration debt_{};
};

}  // namespace nv::snapshot

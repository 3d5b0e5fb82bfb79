// What a job's next commit is expected to cost, and when that makes it due.
#pragma once

#include <algorithm>
#include <optional>

#include "features/resume/image/pages.h"
#include "snapshot/scheduler.h"

namespace nv::resume {

// The most work that a crash should lose, unless the user has chosen an interval.
constexpr Duration kLongestLoss = 1min;

constexpr snapshot::Pace pace_of_commits(std::optional<Duration> interval) {
  return {
      .parts = 50, .shortest = 100ms, .longest = os::kForever, .longest_for_age = 30s, .interval = interval};
}

// Of some time that a commit takes: as much as the last did, but for some of the pages that each writes.
class Forecast {
 public:
  explicit constexpr Forecast(Duration guess_for_page) : for_page_(guess_for_page, kFewPages) {}

  Duration with(size_t pages) const { return steady_ + for_page_.of(pages); }
  void measure(Duration taken, const Pages::Tally& tally, size_t pages) {
    if (tally.changed >= tally.stored / 4) for_page_.measure(taken, tally.changed);
    steady_ = std::max(taken - for_page_.of(pages), 0ns);
  }

 private:
  static constexpr size_t kFewPages = 1024;

  snapshot::UnitCost for_page_;
  Duration steady_{};
};

// Times are passed in, and must all come from one clock.
class CommitPacer {
 public:
  struct Times {
    Duration paused;
    Duration cost;  // With what the committer has taken from the job's processors.
    Duration whole;
  };

  void start(std::optional<Duration> interval, Duration now) {
    scheduler_.start(pace_of_commits(interval), now);
    has_interval_ = interval.has_value();
    snapshot_at_ = now;
  }

  // If the job has this many pages.
  Duration time_until_due(Duration now, size_t pages) const {
    const size_t added = pages - std::min(pages, pages_);
    const Duration until_affordable = scheduler_.time_until_due(now, cost_.with(added));
    if (has_interval_) return until_affordable;
    return std::min(until_affordable, std::max(latest_start(added + rewritten_), rests_until_) - now);
  }
  // Once it matters how many of its pages the job has rewritten, this has that estimated each second.
  template <class Estimate>
  void keep_informed(Duration now, size_t pages, Estimate estimate) {
    if (has_interval_ || now < std::max(latest_start(pages), next_estimate_)) return;
    rewritten_ = estimate();
    next_estimate_ = now + 1s;
  }

  // Each attempt begins with this. Returns how long ago the last one began.
  Duration begin(Duration now) {
    waited_ = scheduler_.restart(now);
    snapshot_at_ = now;
    return waited_;
  }
  // Even where the disk cannot keep up, the job gets most of the time.
  void end(Duration now, Times times) {
    scheduler_.charge(times.cost, waited_);
    rests_until_ = now + 4 * times.paused;
  }
  // If it has succeeded.
  void measure(Duration snapshot_at, Times times, const Pages::Tally& tally, size_t pages) {
    snapshot_at_ = snapshot_at;
    pages_ = pages;
    cost_.measure(times.cost, tally, tally.added);
    length_.measure(times.whole, tally, tally.changed);
    rewritten_ = 0;
  }

 private:
  // What a crash loses is counted until the next commit is durable.
  Duration latest_start(size_t changed) const {
    return snapshot_at_ + kLongestLoss * 5 / 6 - length_.with(changed) * 3 / 2;
  }

  snapshot::Scheduler scheduler_;
  bool has_interval_ = false;
  Forecast cost_{1us};
  Forecast length_{20us};
  size_t pages_ = 0;
  size_t rewritten_ = 0;
  Duration next_estimate_{};
  Duration waited_{};
  Duration snapshot_at_{};
  Duration rests_until_{};
};

}  // namespace nv::resume

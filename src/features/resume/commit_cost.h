// What a job's next commit is expected to cost, and how much of its time commits may take.
#pragma once

#include <algorithm>
#include <optional>

#include "features/resume/image/pages.h"
#include "snapshot/scheduler.h"

namespace nv::resume {

constexpr snapshot::Pace pace_of_commits(std::optional<Duration> interval) {
  return {
      .parts = 50, .shortest = 100ms, .longest = os::kForever, .longest_for_age = 30s, .interval = interval};
}

// A commit costs the time that the job is paused, and the CPU time that the committer takes afterwards. It
// compares all of the job's memory, and logs what has changed.
class CommitCost {
 public:
  // If the job has this many pages by then.
  Duration expected(size_t pages) const {
    const size_t added = pages - std::min(pages, pages_);
    return fixed_ + comparing_.of(pages) + logging_.of(rewritten_ + added);
  }

  void measure(Duration paused, Duration afterwards, const Pages::Tally& tally) {
    pages_ = tally.scanned;
    rewritten_ = tally.logged - tally.added;
    comparing_.measure(tally.saving - tally.logging, tally.scanned);
    const bool is_for_pages = logging_.measure(tally.logging + afterwards, tally.logged);
    fixed_ = paused - tally.saving + (is_for_pages ? 0ns : afterwards);
  }

 private:
  static constexpr size_t kFewPages = 1024;

  snapshot::UnitCost comparing_{500ns, kFewPages};
  snapshot::UnitCost logging_{5us, kFewPages};
  Duration fixed_{};
  size_t pages_ = 0;
  size_t rewritten_ = 0;
};

}  // namespace nv::resume

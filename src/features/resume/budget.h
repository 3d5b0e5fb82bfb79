// When a job can afford its next commit.
#pragma once

#include "features/resume/image/pages.h"
#include "os/clock.h"

namespace nv::resume {

// A commit costs the time that the job is paused, and the CPU time that the committer takes besides. It
// compares all of the job's memory, and logs what has changed.
class Budget {
 public:
  // Commits take one part in this many of the time.
  static constexpr int kParts = 50;

  // How long after the last commit's start the next is due, if the job has this many pages by then. However
  // cheap commits are, a job that has run for long can wait for one part in a hundred of that time.
  Duration interval_for(size_t pages) const {
    const Duration shortest = std::clamp<Duration>(age_ / 100, 100ms, 30s);
    const auto count = [](size_t number) { return static_cast<Duration::rep>(number); };
    const size_t added = pages - std::min(pages, pages_);
    const Duration expected = fixed_ + count(pages) * comparing_ + count(rewritten_ + added) * logging_;
    return std::max(shortest, kParts * (expected + debt_));
  }

  // `waited` is how long before this attempt the last one had started. `tally` is null if it failed.
  void spend(Duration paused, Duration afterwards, Duration waited, const Pages::Tally* tally) {
    age_ += waited;
    debt_ = std::max(0ns, debt_ + paused + afterwards - waited / kParts);
    if (tally == nullptr) return;
    pages_ = tally->scanned;
    rewritten_ = tally->logged - tally->added;
    // So few pages say nothing about what each costs.
    constexpr size_t kFewPages = 1024;
    if (tally->scanned >= kFewPages) comparing_ = (tally->saving - tally->logging) / tally->scanned;
    if (tally->logged >= kFewPages) logging_ = (tally->logging + afterwards) / tally->logged;
    fixed_ = paused - tally->saving + (tally->logged < kFewPages ? afterwards : 0ns);
  }

 private:
  Duration comparing_ = 500ns;  // Both are for a page.
  Duration logging_ = 5us;
  Duration fixed_{};
  Duration debt_{};
  Duration age_{};
  size_t pages_ = 0;
  size_t rewritten_ = 0;
};

}  // namespace nv::resume

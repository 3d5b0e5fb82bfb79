// When a resumable job is committed.
#include <gtest/gtest.h>

#include "features/resume/pacer.h"

namespace nv::resume {
namespace {

struct BudgetOutcome {
  double share;
  double paused_share;
  Duration last_interval;
  Duration longest_loss;
};

// What each changed page takes.
struct Machine {
  Duration pausing = 200ns;
  Duration computing = 1us;
  Duration writing = 10us;
};

// An hour of a job that fills its memory at once.
BudgetOutcome simulate_job(size_t pages, size_t rewritten, Machine machine = {}) {
  CommitPacer pacer;
  pacer.start(std::nullopt, 0ns);
  BudgetOutcome outcome{};
  Duration time{};
  Duration spent{};
  Duration paused{};
  for (size_t added = pages; time < 1h; added = 0) {
    const Duration previous = time;
    for (Duration left; pacer.keep_informed(time, pages, [&] { return added != 0 ? 0 : rewritten; }),
                        (left = pacer.time_until_due(time, pages)) > 0ns;)
      time += std::min<Duration>(left, 100ms);
    const Duration start = time;
    outcome.last_interval = pacer.begin(start);
    const long changed = static_cast<long>(std::max(added, rewritten));
    const Duration pause = 2ms + changed * machine.pausing;
    const CommitPacer::Times times{pause, pause + changed * machine.computing,
                                   pause + changed * machine.writing};
    time += times.whole;
    pacer.end(time, times);
    pacer.measure(start, times, {pages, static_cast<size_t>(changed), added, 0}, pages);
    outcome.longest_loss =
        std::max(outcome.longest_loss, previous == 0ns ? time : outcome.last_interval + times.whole);
    spent += times.cost;
    paused += pause;
  }
  outcome.share = std::chrono::duration<double>(spent) / time;
  outcome.paused_share = std::chrono::duration<double>(paused) / time;
  return outcome;
}

TEST(Budget, CommitsKeepToTwoPerCentAndUseIt) {
  EXPECT_NEAR(simulate_job(500000, 500000).share, 0.02, 0.002);
  EXPECT_LT(simulate_job(250000, 10000).share, 0.02);
}

TEST(Budget, ACrashLosesAMinuteAtMostWhereTheDiskKeepsUp) {
  for (const size_t rewritten : {size_t{100}, size_t{200000}, size_t{2000000}})
    EXPECT_LE(simulate_job(2000000, rewritten).longest_loss, kLongestLoss) << rewritten;
}

TEST(Budget, AJobThatWaitsForASlowDiskStillGetsMostOfTheTime) {
  EXPECT_LT(simulate_job(2000000, 2000000, {.pausing = 40us, .computing = 0us, .writing = 0us}).paused_share,
            0.25);
}

TEST(Budget, ASmallJobIsCommittedOftenWhileItIsYoung) {
  CommitPacer pacer;
  pacer.start(std::nullopt, 0ns);
  EXPECT_EQ(pacer.time_until_due(0ns, 100), 100ms);
  EXPECT_EQ(simulate_job(100, 10).last_interval, 30s);
}

TEST(Budget, TheUsersIntervalOverridesTheCostAndTheMinute) {
  CommitPacer pacer;
  pacer.start(5min, 1s);
  pacer.end(2s, {1min, 1min, 1min});
  EXPECT_EQ(pacer.time_until_due(2s, 1 << 30), 5min - 1s);
}

}  // namespace
}  // namespace nv::resume

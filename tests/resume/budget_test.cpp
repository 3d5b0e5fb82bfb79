// When a resumable job is committed.
#include "features/resume/commit_cost.h"

#include <gtest/gtest.h>

namespace nv::resume {
namespace {

struct BudgetOutcome {
  double share;
  Duration last_interval;
};

snapshot::Scheduler new_scheduler() {
  snapshot::Scheduler scheduler;
  scheduler.start(pace_of_commits(std::nullopt), 0ns);
  return scheduler;
}

// An hour of a job on a machine that is slower than the budget expects at first.
BudgetOutcome simulate_job(size_t pages, size_t rewritten) {
  snapshot::Scheduler scheduler = new_scheduler();
  CommitCost cost;
  Duration time{};
  Duration spent{};
  Duration interval{};
  for (size_t added = pages; time < 1h; added = 0) {
    time += scheduler.time_until_due(time, cost.expected(pages));
    interval = scheduler.restart(time);
    const size_t logged = std::max(added, rewritten);
    const Duration logging = static_cast<long>(logged) * 20us;
    const Pages::Tally tally{pages, logged, added, 0, static_cast<long>(pages) * 1us + logging, logging};
    scheduler.charge(tally.saving + 3ms, interval);
    cost.measure(tally.saving + 2ms, 1ms, tally);
    spent += tally.saving + 3ms;
  }
  return {std::chrono::duration<double>(spent) / time, interval};
}

TEST(Budget, CommitsKeepToTwoPerCentAndUseIt) {
  for (const size_t rewritten : {size_t{10000}, size_t{250000}})
    EXPECT_NEAR(simulate_job(250000, rewritten).share, 0.02, 0.002) << rewritten;
}

TEST(Budget, MemoryThatOnlyGetsReadIsCommittedMoreOften) {
  EXPECT_LT(5 * simulate_job(250000, 100).last_interval, simulate_job(250000, 250000).last_interval);
}

TEST(Budget, ASmallJobIsCommittedOftenWhileItIsYoung) {
  EXPECT_EQ(new_scheduler().time_until_due(0ns, CommitCost().expected(100)), 100ms);
  EXPECT_EQ(simulate_job(100, 10).last_interval, 30s);
}

TEST(Budget, TheUsersIntervalOverridesTheCost) {
  snapshot::Scheduler scheduler;
  scheduler.start(pace_of_commits(3s), 1s);
  scheduler.charge(1min, 3s);
  EXPECT_EQ(scheduler.time_until_due(2s, 1h), 2s);
  scheduler.put_off_until(9s);
  EXPECT_EQ(scheduler.time_until_due(2s), 7s);
}

}  // namespace
}  // namespace nv::resume

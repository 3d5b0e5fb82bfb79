// When a resumable job is committed.
#include "features/resume/budget.h"

#include <gtest/gtest.h>

namespace nv::resume {
namespace {

struct BudgetOutcome {
  double share;
  Duration last_interval;
};

// An hour of a job on a machine that is slower than the budget expects at first.
BudgetOutcome simulate_job(size_t pages, size_t rewritten) {
  Budget budget;
  Duration time{};
  Duration spent{};
  Duration interval{};
  for (size_t added = pages; time < 1h; added = 0) {
    time += interval = budget.interval_for(pages);
    const size_t logged = std::max(added, rewritten);
    const Duration logging = static_cast<long>(logged) * 20us;
    const Pages::Tally tally{pages, logged, added, 0, static_cast<long>(pages) * 1us + logging, logging};
    budget.spend(tally.saving + 2ms, 1ms, interval, &tally);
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
  EXPECT_EQ(Budget().interval_for(100), 100ms);
  EXPECT_EQ(simulate_job(100, 10).last_interval, 30s);
}

}  // namespace
}  // namespace nv::resume

// With tracked or private pages, a crash loses the open regions and what depends on them, and nothing else.
#include "regions/scenario_fixture.h"

namespace nvtest {
namespace {

class Dependence : public ScenarioFixture {
 protected:
  // A writes `a` in a region that stays open. After `handover`, B copies `a` to `b`, while C has nothing to
  // do with either.
  void expect_dependence_through(const std::string& handover) {
    const std::string script = "A lock m1; A set a; " + handover +
                               "; B lock m4; B copy a b; B unlock m4; C lock m3; C set c; C unlock m3";
    EXPECT_EQ(after_crash(script), "c");
    EXPECT_EQ(after_crash(script + "; A unlock m1"), "abc");
  }
};

// The parameters are the distance between the variables, and whether all threads share a logger.
class ThreeThreads : public Dependence, public testing::WithParamInterface<std::tuple<int, bool>> {
 protected:
  static std::string log(const std::string& thread) {
    return std::get<1>(GetParam()) ? thread + " lock m9; " + thread + " unlock m9; " : "";
  }
};

TEST_P(ThreeThreads, OnlyTheDependentRegionWaitsForTheOpenOne) {
  spacing_ = std::to_string(std::get<0>(GetParam()));
  const std::string script = (std::get<1>(GetParam()) ? "A ignore m9; " : "") +
                             ("A lock m1; A lock m2; A set a; A unlock m2; " + log("A")) +
                             ("B lock m2; B copy a b; " + log("B") + "B unlock m2; ") +
                             ("C lock m3; C set c; " + log("C") + "C unlock m3");
  EXPECT_EQ(after_crash(script), "c");
  EXPECT_EQ(after_crash(script + "; A unlock m1"), "abc");
}

INSTANTIATE_TEST_SUITE_P(, ThreeThreads, testing::Combine(testing::Values(8, 8192), testing::Bool()),
                         [](const auto& info) {
                           return std::string(std::get<0>(info.param) == 8 ? "one_page" : "three_pages") +
                                  (std::get<1>(info.param) ? "_with_logger" : "");
                         });

TEST_F(Dependence, ALoggerThatIsNotIgnoredTiesThreadsTogether) {
  const std::string script = "A lock m1; A set a; A lock m9; A unlock m9; C lock m9; C set c; C unlock m9";
  EXPECT_EQ(after_crash(script), "");
  EXPECT_EQ(after_crash(script + "; A unlock m1"), "ac");
}

TEST_F(Dependence, IsTransitive) {
  const std::string script =
      "A lock m1; A lock m2; A set a; A unlock m2; B lock m2; B copy a b; B unlock m2; "
      "B lock m3; B copy b c; B unlock m3; C lock m3; C copy c d; C unlock m3";
  EXPECT_EQ(after_crash(script), "");
  EXPECT_EQ(after_crash(script + "; A unlock m1"), "abcd");
}

TEST_F(Dependence, DoesNotReachBackToEarlierRegions) {
  EXPECT_EQ(after_crash("B lock m2; B set b; B unlock m2; A lock m1; A lock m2; A set a; A unlock m2; "
                        "B lock m2; B copy a c; B unlock m2"),
            "b");
}

TEST_F(Dependence, IsOnARegionAndNotOnItsThread) {
  EXPECT_EQ(after_crash("A lock m1; A lock m2; A set a; A unlock m2; A unlock m1; "
                        "A lock m1; A lock m3; A set c; A unlock m3; B lock m2; B copy a b; B unlock m2"),
            "ab");
}

TEST_F(Dependence, OnTwoRegionsNeedsBothToEnd) {
  const std::string script =
      "A lock m1; A lock m2; A set a; A unlock m2; B lock m3; B lock m4; B set b; B unlock m4; "
      "C lock m2; C lock m4; C copy a c; C copy b d; C unlock m4; C unlock m2";
  EXPECT_EQ(after_crash(script + "; A unlock m1"), "a");
  EXPECT_EQ(after_crash(script + "; B unlock m3"), "b");
  EXPECT_EQ(after_crash(script + "; A unlock m1; B unlock m3"), "abcd");
}

// Readers hold the lock together, so its second release must add to the first and not replace it.
TEST_F(Dependence, GathersOnAnObjectByUnion) {
  const std::string script =
      "A lock m1; A set a; A rdlock; B rdlock; B set b; A rwunlock; B rwunlock; C wrlock; C copy a c; C "
      "rwunlock";
  EXPECT_EQ(after_crash(script), "b");
  EXPECT_EQ(after_crash(script + "; A unlock m1"), "abc");
}

TEST_F(Dependence, ACycleCommitsTogether) {
  const std::string script =
      "A lock m1; B lock m2; A lock m3; A set a; A unlock m3; B lock m3; B copy a b; B unlock m3; "
      "A lock m3; A copy b c; A unlock m3";
  EXPECT_EQ(after_crash(script + "; A unlock m1"), "");
  EXPECT_EQ(after_crash(script + "; B unlock m2"), "");
  EXPECT_EQ(after_crash(script + "; A unlock m1; B unlock m2"), "abc");
}

TEST_F(Dependence, FollowsChainedLocks) {
  const std::string script =
      "A lock m1; A set a; A lock m2; A unlock m1; B lock m1; B copy a b; B unlock m1; "
      "A lock m3; A unlock m2; A set c";
  EXPECT_EQ(after_crash(script), "");
  EXPECT_EQ(after_crash(script + "; A unlock m3"), "abc");
}

TEST_F(Dependence, ThroughAConditionVariable) {
  expect_dependence_through("B lock m2; &B wait m2; A lock m2; A signal; A unlock m2; B; B unlock m2");
}

TEST_F(Dependence, ThroughARwlock) {
  expect_dependence_through("A wrlock; A rwunlock; B rdlock; B rwunlock");
}

TEST_F(Dependence, ThroughASpinlock) {
  expect_dependence_through("A spinlock; A spinunlock; B spinlock; B spinunlock");
}

TEST_F(Dependence, ThroughAC11Mutex) {
  expect_dependence_through("A mtx_lock; A mtx_unlock; B mtx_lock; B mtx_unlock");
}

TEST_F(Dependence, ThroughASemaphore) { expect_dependence_through("A sem_post; B sem_wait"); }

TEST_F(Dependence, ThroughABarrier) { expect_dependence_through("&B barrier; A barrier; B"); }

TEST_F(Dependence, ThroughOnce) { expect_dependence_through("A once; B once"); }

TEST_F(Dependence, ThroughAPipe) { expect_dependence_through("A write; B read"); }

TEST_F(Dependence, ThroughCreate) {
  const std::string script = "A lock m1; A set a; A create D; D lock m2; D copy a b; D unlock m2";
  EXPECT_EQ(after_crash(script), "");
  EXPECT_EQ(after_crash(script + "; A unlock m1"), "ab");
}

TEST_F(Dependence, ThroughJoin) {
  const std::string script =
      "A lock m1; A lock m2; A set a; A unlock m2; C lock m2; C unlock m2; C return; "
      "B join C; B lock m3; B copy a b; B unlock m3";
  EXPECT_EQ(after_crash(script), "");
  EXPECT_EQ(after_crash(script + "; A unlock m1"), "ab");
}

TEST_F(Dependence, ThroughFindingAName) {
  for (const std::string finding : {"B find", "B name"}) {
    const std::string script =
        "A lock m1; A name; A lock m2; A unlock m2; " + finding + "; B lock m3; B set b; B unlock m3";
    EXPECT_EQ(after_crash(script), "");
    EXPECT_EQ(after_crash(script + "; A unlock m1"), "bn");
  }
}

TEST_F(Dependence, MakesNvsyncFailUntilTheOpenRegionEnds) {
  const std::string script =
      "A lock m1; A lock m2; A set a; A unlock m2; B lock m2; B copy a b; B unlock m2; B nvsync EBUSY; "
      "C lock m3; C set c; C unlock m3; C nvsync 0";
  EXPECT_EQ(after_crash(script), "c");
  EXPECT_EQ(after_crash(script + "; A unlock m1; B nvsync 0"), "abc");
}

TEST_F(Dependence, OfAWriteOutsideLocksIsOnEveryOpenRegionOnlyWithTrackedPages) {
  const std::string script = "A lock m1; A lock m2; A set a; A unlock m2; C set c; C nvsync ";
  EXPECT_EQ(after_crash_with("private", script + "0"), "c");
  EXPECT_EQ(after_crash_with("tracked", script + "EBUSY"), "");
  EXPECT_EQ(after_crash_with("tracked", script + "EBUSY; A unlock m1; C nvsync 0"), "ac");
}

// C sends 64 MiB through a log of 1 MiB, and fails if its file ever passes 11 MiB.
TEST_F(Dependence, OutlastsManyTruncationsInABoundedLog) {
  settings_["NVTHREADS_LOG_SIZE"] = "1M";
  expect_dependence_through("A lock m2; A unlock m2; B lock m2; B copy a b; B unlock m2; C churn m5 11");
}

TEST_F(Dependence, IsResolvedForGoodOnceTheRegionEnds) {
  settings_["NVTHREADS_LOG_SIZE"] = "1M";
  EXPECT_EQ(after_crash("A lock m1; A lock m2; A set a; A unlock m2; B lock m2; B copy a b; B unlock m2; "
                        "C churn m5 11; A unlock m1; C churn m5 11"),
            "ab");
}

}  // namespace
}  // namespace nvtest

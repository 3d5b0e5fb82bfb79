// Where a failure-atomic region begins and ends.
#include "regions/scenario_fixture.h"

namespace nvtest {
namespace {

using Region = ScenarioFixture;

struct Bracket {
  std::string open;
  std::string close;
};

void PrintTo(const Bracket& bracket, std::ostream* stream) { *stream << bracket.open; }

class RegionOf : public ScenarioFixture, public testing::WithParamInterface<Bracket> {};

// The inner unlock would commit `a` if the outer call had not begun a region.
TEST_P(RegionOf, LastsFromItsOpeningToItsClosing) {
  const std::string script =
      "A " + GetParam().open + "; A set a; A lock m2; A unlock m2; A nvsync EDEADLK; A set b";
  EXPECT_EQ(after_crash(script), "");
  EXPECT_EQ(after_crash(script + "; A " + GetParam().close), "ab");
}

INSTANTIATE_TEST_SUITE_P(, RegionOf,
                         testing::Values(Bracket{"lock m1", "unlock m1"}, Bracket{"trylock m1", "unlock m1"},
                                         Bracket{"timedlock m1", "unlock m1"}, Bracket{"rdlock", "rwunlock"},
                                         Bracket{"wrlock", "rwunlock"}, Bracket{"spinlock", "spinunlock"},
                                         Bracket{"mtx_lock", "mtx_unlock"}, Bracket{"nvbegin", "nvend"}),
                         [](const auto& info) {
                           return info.param.open.substr(0, info.param.open.find(' '));
                         });

TEST_F(Region, NvbeginNestsWithItselfAndWithLocks) {
  const std::string script = "A nvbegin; A nvbegin; A set a; A nvend; A lock m1; A nvend; A set b";
  EXPECT_EQ(after_crash(script), "");
  EXPECT_EQ(after_crash(script + "; A unlock m1"), "ab");
}

TEST_F(Region, AFailedTrylockBeginsNone) {
  EXPECT_EQ(after_crash("B lock m1; A trylock-fails m1; A lock m2; A set a; A unlock m2"), "a");
}

TEST_F(Region, AnUnlockByAnotherThreadIsCreditedToTheLocker) {
  EXPECT_EQ(after_crash("A lock m1; A set a; B unlock m1; A lock m2; A set b; A unlock m2"), "ab");
  EXPECT_EQ(after_crash("A lock m1; B lock m2; B set b; B unlock m1; B nvsync EDEADLK"), "");
}

// B gets the mutex only once A is waiting.
TEST_F(Region, AConditionWaitEndsItIfNoOtherLockIsHeld) {
  const std::string waiting = "A lock m1; A set a; &A wait m1; B lock m1; B copy a b; B signal";
  EXPECT_EQ(after_crash(waiting), "a");
  EXPECT_EQ(after_crash("A lock m2; " + waiting), "");
  EXPECT_EQ(after_crash(waiting + "; B unlock m1; A set c; A lock m3; A unlock m3"), "ab");
}

TEST_F(Region, ExitLosesOtherThreadsOpenOnesWhole) {
  for (const char* pages : {"tracked", "private"}) {
    settings_["NVTHREADS_PAGES"] = pages;
    ASSERT_TRUE(ran_quietly(
        play("A lock m1; A set a; A lock m2; A unlock m2; B lock m3; B set b; B unlock m3; B exit")));
    EXPECT_EQ(survivors(), "b") << pages;
  }
}

// With tracked pages, B may have read `a`.
TEST_F(Region, ExitKeepsWritesOutsideLocksBesideAnOpenOneOnlyWithPrivatePages) {
  const std::string script = "A lock m1; A set a; A lock m2; A unlock m2; B set b; B exit";
  settings_["NVTHREADS_PAGES"] = "private";
  ASSERT_TRUE(ran_quietly(play(script)));
  EXPECT_EQ(survivors(), "b");
  settings_["NVTHREADS_PAGES"] = "tracked";
  EXPECT_TRUE(was_refused(play(script), {"had finished", "still open"}));
  EXPECT_EQ(survivors(), "");
}

TEST_F(Region, ThatNeverEndsHoldsUpNoSyncOrExitIfItWritesNothing) {
  EXPECT_EQ(after_crash("A lock m1; B set b; B nvsync 0"), "b");
  EXPECT_EQ(after_crash("A lock m1; C set c; C sem_post; B sem_wait; B copy c b; B nvsync 0"), "bc");
  for (const char* pages : {"tracked", "private"}) {
    settings_["NVTHREADS_PAGES"] = pages;
    ASSERT_TRUE(ran_quietly(play("A lock m1; C set c; C return; B join C; B set b; B exit")));
    EXPECT_EQ(survivors(), "bc") << pages;
  }
}

TEST_F(Region, AThreadThatExitsEndsItsOwn) {
  EXPECT_EQ(after_crash("A lock m1; A set a; A return; B join A"), "a");
}

TEST_F(Region, WritesOutsideLocksCommitTogetherAtTheNextRelease) {
  spacing_ = "8192";
  EXPECT_EQ(after_crash("A set a; A set b"), "");
  for (const std::string release : {"A lock m1; A unlock m1", "A sem_post", "&B barrier; A barrier",
                                    "A create D", "A nvsync 0", "A write", "A return; B join A"})
    EXPECT_EQ(after_crash("A set a; A set b; " + release), "ab") << release;
}

TEST_F(Region, AnIgnoredLockMakesNoneAndCommitsNothing) {
  EXPECT_EQ(after_crash("A ignore m9; A lock m9; A lock m1; A set a; A unlock m1; A nvsync 0"), "a");
  EXPECT_EQ(after_crash("A ignore m9; B lock m9; B set b; B unlock m9"), "");
}

TEST_F(Region, ALockIsIgnoredOnlyUntilItIsDestroyed) {
  EXPECT_EQ(after_crash("A ignore m9; A renew m9; A lock m9; A nvsync EDEADLK; A set a; A unlock m9"), "a");
}

TEST_F(Region, MayBeFarLargerThanTheLog) {
  settings_["NVTHREADS_LOG_SIZE"] = "1M";
  const std::string script = "A lock m1; A fill; A lock m2; A unlock m2; A set a";
  EXPECT_EQ(after_crash(script), "");
  EXPECT_EQ(after_crash(script + "; A unlock m1"), "az");
}

TEST_F(Region, WithSharedPagesHoldsOffEveryCommitWhileItIsOpen) {
  settings_ = {{"NVTHREADS_INTERVAL", "0.005"}};
  const std::string script = "A lock m1; A set a; A nvsync EDEADLK; B copy a b; B nvsync EBUSY";
  EXPECT_EQ(after_crash_with("shared", script), "");
  EXPECT_EQ(after_crash_with("shared", script + "; A unlock m1; B nvsync 0"), "ab");
}

}  // namespace
}  // namespace nvtest

// What an exit or an exec keeps, and what it says when it cannot.
#include "support/store_fixture.h"

namespace nvtest {
namespace {

class Endings : public StoreFixture, public testing::WithParamInterface<std::string> {
 protected:
  Result play(const std::string& name, const std::string& how = "") const {
    remove_tree(store_);
    return program({"regions/endings", name, how})
        .env({{"NVTHREADS_PAGES", GetParam()}, {"NVTHREADS_INTERVAL", "1000"}})
        .run();
  }
  std::string recovered() const { return output_of(program({"regions/endings", "show_pair"})); }
};

TEST_P(Endings, InsideARegionLoseItWholeAndSaySo) {
  for (const std::string how :
       {"exit", "errx", "handler", "atexit", "on_exit", "quick", "destructor", "worker", "exec"}) {
    const Result result = play("in_region", how);
    EXPECT_EQ(result.exit_code, how == "errx" ? 7 : 0) << how << result;
    EXPECT_THAT(result.err, HasSubstr("inside a region loses all of that region")) << how;
    EXPECT_EQ(recovered(), "0 1 crashed\n") << how;
  }
}

// Shared pages cannot tell the two regions' writes apart.
TEST_P(Endings, InsideARegionKeepTheEarlierOnesOrFail) {
  const Result result = play("in_region_after_unsynced");
  EXPECT_EQ(result.exit_code, GetParam() != "shared" ? 0 : 1) << result;
  EXPECT_EQ(recovered(), GetParam() != "shared" ? "0 1 crashed\n" : "0 0 crashed\n");
}

TEST_P(Endings, InsideARegionFailIfEarlierWritesAreLostWithIt) {
  const Result result = play("in_region_after_plain_write");
  EXPECT_EQ(result.exit_code, 1) << result;
  EXPECT_THAT(result.err, HasSubstr("had finished"));
  EXPECT_EQ(recovered(), "0 0 crashed\n");
}

TEST_P(Endings, InsideARegionThatWroteNothingLoseNothing) {
  for (const char* name : {"quiesces_after_region", "quiesces_after_plain_write"}) {
    for (const std::string how :
         {"exit", "handler", "quick", "exec", "rdlock", "nvbegin", "nested", "atexit"}) {
      EXPECT_TRUE(ran_quietly(play(name, how))) << name << " " << how;
      EXPECT_EQ(recovered(), how == "atexit" ? "2 1 clean\n" : "0 1 clean\n") << name << " " << how;
    }
  }
}

TEST_P(Endings, InsideAnEmptyRegionKeepABurstOfEarlierOnes) {
  EXPECT_TRUE(ran_quietly(play("quiesces_after_a_burst")));
  EXPECT_EQ(recovered(), "1 200000 clean\n");
}

TEST_P(Endings, AreCleanIfNoRegionIsCutShort) {
  for (const char* name :
       {"in_empty_region", "handler_makes_region", "beside_unneeded_region", "unlocked_for_a_busy_thread"}) {
    EXPECT_TRUE(ran_quietly(play(name))) << name;
    EXPECT_EQ(recovered(), "0 1 clean\n") << name;
  }
}

TEST_P(Endings, WaitForARegionThatFinishedWorkDependsOn) {
  for (const char* how : {"exit", "exec"}) {
    EXPECT_TRUE(ran_quietly(play("beside_long_region", how))) << how;
    EXPECT_EQ(recovered(), "1 1 clean\n") << how;
  }
}

TEST_P(Endings, FailIfThatRegionNeverEnds) {
  for (const auto& [how, status] : {std::pair("exit", 1), {"own_status", 7}, {"exec", 9}}) {
    const Result result = play("beside_endless_region", how);
    EXPECT_EQ(result.exit_code, status) << result;
    EXPECT_THAT(result.err, testing::ContainsRegex("had finished.*outer_lock"));
    EXPECT_EQ(recovered(), "0 0 crashed\n") << how;
  }
}

TEST_P(Endings, KeepAllThatRunningThreadsHaveFinished) {
  for (int round = 0; round < 10; ++round) {
    ASSERT_TRUE(ran_quietly(play("beside_busy_threads", round % 2 == 0 ? "exit" : "exec")));
    EXPECT_GE(std::stoul(recovered().substr(2)), file_size(dir_ / "tally"));
  }
}

TEST_P(Endings, OfACancelledThreadCommitNoHalfOfAnUpdate) {
  EXPECT_TRUE(was_refused(play("cancelled"), {"cancelled", "(outer_lock)"}));
  EXPECT_EQ(recovered(), "0 0 crashed\n");
  EXPECT_TRUE(ran_quietly(play("cancelled", "repaired")));
  EXPECT_EQ(recovered(), "2 0 clean\n");
}

TEST_P(Endings, FailOnAFullDisk) {
  if (!on_small_disk("6m", "regions/endings", "true").run().ok()) GTEST_SKIP() << "mounting is denied here";
  for (const auto& [how, status] : {std::pair<std::string, int>("exit", 1), {"exec", 9}}) {
    const Result result = on_small_disk("6m", "regions/endings", R"("$0" on_full_disk )" + how)
                              .env({{"NVTHREADS_STORE", "disk/store"}, {"NVTHREADS_PAGES", GetParam()}})
                              .run();
    EXPECT_EQ(result.exit_code, status) << result;
    EXPECT_THAT(result.err, testing::ContainsRegex("had finished.*No space left"));
  }
}

TEST_P(Endings, LeaveAProgramWithOnlyAHeapItsOwnStatus) {
  if (!on_small_disk("3m", "regions/endings", "true").run().ok()) GTEST_SKIP() << "mounting is denied here";
  const Result result =
      on_small_disk("3m", "regions/endings",
                    R"("$1" run --store disk/store -- )" + program_path("conformance/heap/scattered_pages"))
          .env({{"NVTHREADS_PAGES", GetParam()}, {"NVTHREADS_SYNC", "unlock"}})
          .run();
  EXPECT_TRUE(passed(result));
  EXPECT_THAT(result.err, HasSubstr("No space left"));
}

using EndingsInCxx = StoreFixture;

TEST_F(EndingsInCxx, NoDestructorCommitsHalfOfAnUpdate) {
  for (const std::string how : {"static", "thread_local", "cancel", "pthread_exit"}) {
    remove_tree(store_);
    EXPECT_TRUE(passed(program({"regions/unwound", how}).run())) << how;
    const bool is_undone = how == "cancel" || how == "pthread_exit";
    EXPECT_EQ(output_of(program({"regions/unwound", "show"})), is_undone ? "0 1 clean\n" : "0 0 crashed\n")
        << how;
  }
}

TEST_F(EndingsInCxx, AreNotBegunByUnloadingALibrary) {
  EXPECT_TRUE(ran_quietly(program({"regions/unloads"}).run()));
}

INSTANTIATE_TEST_SUITE_P(, Endings, testing::Values("tracked", "private", "shared"),
                         [](const auto& info) { return info.param; });

}  // namespace
}  // namespace nvtest

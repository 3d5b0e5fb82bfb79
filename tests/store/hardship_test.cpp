// Full and failing disks, regions that are very large or stay open very long, and what those who watch are
// told.
#include "support/store_fixture.h"

namespace nvtest {
namespace {

class Hardship : public StoreFixture {
 protected:
  Command with_small_log(const char* name) const {
    return program({"store/hardship", name}).env("NVTHREADS_LOG_SIZE", "64K");
  }
};

class EitherPolicy : public Hardship, public testing::WithParamInterface<const char*> {};

// The store is opened again on the same disk, once its last bytes have been taken too.
TEST_P(EitherPolicy, AFullDiskLosesNothingAcknowledgedAndTheStoreStillOpens) {
  const auto shell = [&](const std::string& script) {
    return on_small_disk("12m", "store/hardship", script)
        .env({{"NVTHREADS_STORE", "disk/store"}, {"NVTHREADS_PAGES", GetParam()}});
  };
  if (!shell("true").run().ok()) GTEST_SKIP() << "mounting is denied here";
  for (const char* log_size : {"64K", "64M"}) {
    const Result result =
        shell(
            R"("$0" fill_disk || [ $? = 1 ]; cat /dev/zero >disk/rest 2>/dev/null || "$1" check disk/store >/dev/null; "$0" count_pieces)")
            .env({{"NVTHREADS_LOG_SIZE", log_size},
                  {"MEANWHILE", "until " + command_path() +
                                    " inspect disk/store | grep -q 'error *No space'; do sleep 0.01; done"}})
            .run();
    ASSERT_TRUE(result.ok()) << result;
    EXPECT_THAT(result.err, testing::MatchesRegex("nvthreads: [^\n]*disk/store/[^\n]*No space left[^\n]*; "
                                                  "nothing more will be committed\n"
                                                  "nvthreads: the store may lack work[^\n]*\n"));
    const long acknowledged = std::stol(result.out);
    EXPECT_GT(acknowledged, 50);
    EXPECT_THAT(std::stol(result.out.substr(result.out.find('\n'))),
                testing::AnyOf(acknowledged, acknowledged + 1));
  }
}

TEST_F(Hardship, RecoveryOnAFullDiskWaitsForRoomRatherThanLoseASnapshot) {
  if (!on_small_disk("1m", "", "true").run().ok()) GTEST_SKIP() << "mounting is denied here";
  const Result result = on_small_disk("32m", "cli/versions", R"(
      "$0" write 1; "$0" snapshot one
      "$0" write 2 sync crash || true
      cat /dev/zero >disk/rest 2>/dev/null || "$1" recover disk/store || echo refused
      "$1" backup --snapshot one disk/store copy >/dev/null; NVTHREADS_STORE=copy "$0" show
      "$1" snapshot --remove disk/store one >/dev/null; "$0" show)")
                            .env("NVTHREADS_STORE", "disk/store")
                            .run();
  EXPECT_EQ(result.out, "taken\nrefused\n1\n2\n") << result;
  EXPECT_THAT(result.err, testing::ContainsRegex("No space left.*remove a snapshot"));
}

TEST_P(EitherPolicy, ARegionMayBeLargerThanTheLog) {
  const Command command = with_small_log("larger_than_log").env("NVTHREADS_PAGES", GetParam());
  ASSERT_TRUE(was_killed(command.run()));
  expect_recovery(command);
}

TEST_P(EitherPolicy, ASyncThatGivesUpNamesTheLockAndTheThreadAsInspectDoes) {
  Process service = program({"store/hardship", "sync_gives_up"}).env("NVTHREADS_PAGES", GetParam()).start();
  ASSERT_TRUE(service.wait_for_output("\n")) << service.err();
  const int holder = std::stoi(service.out());
  EXPECT_TRUE(is_one_message(service.err(),
                             {"thread " + std::to_string(holder) + " (holder)", "byte 40 of \"locks\""}));
  ASSERT_TRUE(eventually([&] { return json_number(inspect(), "lag") > 0; }));
  const std::string report = inspect();
  EXPECT_EQ(json_integer(report, "region_thread"), holder);
  EXPECT_GT(json_number(report, "region_age"), 0);
  EXPECT_GT(json_integer(report, "free_bytes"), 0);
  EXPECT_EQ(json_string(report, "error"), "");
  EXPECT_THAT(output_of(tool({"inspect", store_})), HasSubstr("with the lock at byte 40 of \"locks\""));
}

TEST_P(EitherPolicy, TheLagGrowsUntilASync) {
  EXPECT_TRUE(ran_quietly(program({"store/hardship", "lag_follows_syncing"})
                              .env({{"NVTHREADS_PAGES", GetParam()}, {"NVTHREADS_INTERVAL", "1000"}})
                              .run()));
}

INSTANTIATE_TEST_SUITE_P(, EitherPolicy, testing::Values("tracked", "private", "shared"));

TEST_F(Hardship, ALogThatCannotBeWrittenRaisesNoSigbus) {
  Process service = program({"store/hardship", "lose_log"}).start();
  ASSERT_TRUE(service.wait_for_output("failed\n")) << service.wait();
  ASSERT_TRUE(eventually([&] { return !service.err().empty(); }));
  EXPECT_TRUE(is_one_message(service.err(), {store_ / "log", "Input/output error"}));
}

TEST_F(Hardship, AnOpenRegionNeitherStallsUnrelatedWorkNorKeepsItsLog) {
  const Result result = with_small_log("unrelated_work_goes_on").run();
  ASSERT_TRUE(was_killed(result));
  EXPECT_EQ(result.err, "");
  EXPECT_TRUE(ran_quietly(with_small_log("unrelated_work_goes_on").run()));
}

TEST_F(Hardship, DependentWorkIsKeptInBoundedSpaceWithAWarning) {
  const Result result = with_small_log("dependent_work_waits").run();
  ASSERT_TRUE(was_killed(result));
  EXPECT_TRUE(is_one_message(result.err, {"thread " + result.out + " (holder)", "(stubborn_lock)"}));
  EXPECT_TRUE(ran_quietly(with_small_log("dependent_work_waits").run()));
}

}  // namespace
}  // namespace nvtest

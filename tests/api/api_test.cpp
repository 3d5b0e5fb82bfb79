// The objects of nvthreads.h and nvrecovery.h. Most checks are in the programs: see the case of that name.
#include "support/store_fixture.h"

namespace nvtest {
namespace {

// The parameter is the page policy.
class Api : public StoreFixture, public testing::WithParamInterface<std::string> {
 protected:
  Command with_policy(const Arguments& arguments) const {
    return program(arguments).env("NVTHREADS_PAGES", GetParam());
  }
};

TEST_P(Api, ObjectsOfEverySizeAreZeroedAlignedAndDisjoint) {
  expect_recovery(with_policy({"api/objects", "every_size"}));
}

TEST_P(Api, ManyGigabytesCostOnlyWhatIsTouched) {
  expect_recovery(with_policy({"api/objects", "many_gigabytes"}));
  EXPECT_GT(json_integer(inspect(), "objects/0/size"), 20 * 1024 * kMiB);
  EXPECT_LT(disk_usage(), 1024 * kMiB);
}

TEST_P(Api, AnExistingNameGivesItsObjectOrEexist) {
  expect_recovery(with_policy({"api/objects", "existing_name"}));
}

TEST_P(Api, ImpossibleRequestsFailWithTheirErrnoAndLeaveNothing) {
  EXPECT_TRUE(ran_quietly(with_policy({"api/objects", "refusals"}).run()));
  EXPECT_EQ(json_integer(inspect(), "blocks"), 0);
}

TEST_P(Api, AnObjectHasTheSameAddressInEveryRun) {
  const std::string address = output_of(with_policy({"api/objects", "same_address"}));
  EXPECT_THAT(address, testing::StartsWith("0x"));
  // A new store would give the same address.
  EXPECT_EQ(json_string(inspect(), "objects/0/name"), "object");
  EXPECT_EQ(output_of(with_policy({"api/objects", "same_address"})), address);
}

TEST_P(Api, NamesMayBeLongAndHoldAnyByte) { expect_recovery(with_policy({"api/objects", "long_names"})); }

TEST_P(Api, NamesMayBeMany) {
  expect_recovery(with_policy({"api/objects", "many_names"}));
  EXPECT_EQ(json_size(inspect(), "objects"), 20000);
}

TEST_P(Api, ResizingKeepsTheNameAndZeroesNewBytes) {
  expect_recovery(with_policy({"api/objects", "resizing"}));
  EXPECT_EQ(json_integer(inspect(), "blocks"), 1);
}

TEST_P(Api, ResizingMayFailOrStartFromNull) {
  EXPECT_TRUE(ran_quietly(with_policy({"api/objects", "resizing_edges"}).run()));
}

TEST_P(Api, FreeingRemovesTheName) { expect_recovery(with_policy({"api/objects", "freeing"})); }

TEST_P(Api, NvrecoverCopiesExactlyWhatIsAsked) {
  expect_recovery(with_policy({"api/objects", "recovering"}));
}

TEST_P(Api, ALostRegionAllocatesAndFreesNothing) {
  const Command command = with_policy({"api/objects", "lost_region"});
  ASSERT_TRUE(was_killed(command.run()));
  EXPECT_EQ(json_integer(inspect(), "blocks"), 2);
  EXPECT_TRUE(ran_quietly(command.run()));
}

TEST_P(Api, ReusedMemoryIsZeroBeforeAndAfterRecovery) {
  expect_recovery(with_policy({"api/reuse", "zeroing"}));
}

TEST_P(Api, WhatAnotherThreadFreesIsReused) {
  EXPECT_TRUE(ran_quietly(with_policy({"api/reuse", "across_threads"}).run()));
  EXPECT_EQ(json_integer(inspect(), "blocks"), 0);
}

TEST_P(Api, FreedSpaceGoesBackToTheDisk) {
  const auto usage_after = [&](const std::string& name) {
    EXPECT_TRUE(ran_quietly(with_policy({"api/reuse", name}).env("NVTHREADS_LOG_SIZE", "1M").run()));
    EXPECT_TRUE(ran_quietly(tool({"recover", store_}).run()));
    return disk_usage();
  };
  EXPECT_GE(usage_after("take_space"), 64 * kMiB);
  EXPECT_LT(usage_after("give_space_back"), 20 * kMiB);
}

TEST_P(Api, PersistentLocksComeBackAsTheyWereInitialised) {
  expect_recovery(with_policy({"api/persistent_locks"}));
}

INSTANTIATE_TEST_SUITE_P(, Api, testing::Values("tracked", "private", "shared"),
                         [](const auto& info) { return info.param; });

// The parameter is the program: the same text, compiled as C or as C++.
class OriginalApi : public StoreFixture, public testing::WithParamInterface<std::string> {};

TEST_P(OriginalApi, RecoversCheckpointsAndStartsAfreshAfterACleanExit) {
  for (const char* expected : {"fresh\n", "recovered 1\n"}) {
    const Result result = program({"api/" + GetParam(), "crash"}).run();
    ASSERT_TRUE(was_killed(result));
    EXPECT_EQ(result.out, expected);
  }
  EXPECT_EQ(output_of(program({"api/" + GetParam()})), "recovered 2\n");
  EXPECT_EQ(output_of(program({"api/" + GetParam()})), "fresh\n");
}

// With shared pages and this interval, nothing else commits.
TEST_P(OriginalApi, ACheckpointInsideARegionIsTakenAtItsEnd) {
  Command command =
      program({"api/" + GetParam()}).env({{"NVTHREADS_PAGES", "shared"}, {"NVTHREADS_INTERVAL", "1000"}});
  ASSERT_TRUE(was_killed(command.arg("locked").run()));
  EXPECT_EQ(output_of(program({"api/" + GetParam()})), "recovered 101\n");
}

INSTANTIATE_TEST_SUITE_P(, OriginalApi, testing::Values("legacy", "legacy_cxx"),
                         [](const auto& info) { return info.param; });

}  // namespace
}  // namespace nvtest

// Which store a program gets, when it opens, and who else may use it.
#include "support/store_fixture.h"

namespace nvtest {
namespace {

namespace fs = std::filesystem;
using testing::Not;
using Lifetime = StoreFixture;

TEST_F(Lifetime, NvcrashedTellsOfTheLastRunOnly) {
  EXPECT_EQ(output_of(program({"api/counter"})), "run 1\n");
  EXPECT_EQ(program({"api/counter", "crash"}).run().out, "run 2\n");
  EXPECT_EQ(output_of(program({"api/counter"})), "run 3, after a crash\n");
  EXPECT_EQ(output_of(program({"api/counter"})), "run 4\n");
}

TEST_F(Lifetime, TheDefaultStoreIsNamedAfterTheProgramAndPrivate) {
  EXPECT_EQ(output_of(program({"api/counter"}).unset_env("NVTHREADS_STORE")), "run 1\n");
  EXPECT_EQ(output_of(program({"api/counter"}).unset_env("NVTHREADS_STORE")), "run 2\n");
  EXPECT_EQ(fs::status(dir_ / "counter.nvstore").permissions(), fs::perms::owner_all);
}

TEST_F(Lifetime, AnEmptyDirectoryBecomesAStore) {
  fs::create_directory(store_);
  EXPECT_EQ(output_of(program({"api/counter"})), "run 1\n");
  EXPECT_TRUE(fs::exists(store_ / "superblock"));
}

TEST_F(Lifetime, AStoreMayBeMovedAndOpenedWithOtherSettings) {
  ASSERT_TRUE(was_killed(program({"api/counter", "crash"}).env("PMEM_IS_PMEM_FORCE", "1").run()));
  fs::rename(store_, dir_ / "moved");
  EXPECT_EQ(
      output_of(program({"api/counter"}).env("NVTHREADS_STORE", "moved").env("NVTHREADS_PAGES", "shared")),
      "run 2, after a crash\n");
}

TEST_F(Lifetime, FreshDiscardsTheContentsAndNoOtherFile) {
  ASSERT_TRUE(was_killed(program({"api/counter", "crash"}).run()));
  write_file(store_ / "notes", "mine");
  EXPECT_EQ(output_of(program({"api/counter"}).env("NVTHREADS_FRESH", "1")), "run 1\n");
  EXPECT_EQ(output_of(program({"api/counter"}).env("NVTHREADS_FRESH", "0")), "run 2\n");
  EXPECT_EQ(read_file(store_ / "notes"), "mine");
}

TEST_F(Lifetime, AProgramThatUsesTheApiGetsTrackedPages) {
  const std::string statistics = statistics_of(program({"api/counter"}));
  EXPECT_EQ(json_string(statistics, "pages"), "tracked");
  for (const char* counter : {"commits", "log_bytes", "syncs"})
    EXPECT_GT(json_integer(statistics, counter), 0) << counter;
}

TEST_F(Lifetime, AProgramsOwnOptionsApply) {
  EXPECT_EQ(json_string(statistics_of(program({"api/own_options"})), "pages"), "shared");
  EXPECT_EQ(output_of(program({"api/own_options"})), "run 1\n");
}

TEST_F(Lifetime, TheEnvironmentOverridesThemOneByOne) {
  EXPECT_EQ(
      json_string(statistics_of(program({"api/own_options"}).env("NVTHREADS_PAGES", "PRIVATE")), "pages"),
      "private");
  EXPECT_EQ(output_of(program({"api/own_options"}).env("NVTHREADS_PAGES", "private")), "run 1\n");
  EXPECT_EQ(output_of(program({"api/own_options"}).env("NVTHREADS_FRESH", "0")), "run 2\n");
}

TEST_F(Lifetime, WithPersistHeapMallocIsPersistentToo) {
  expect_recovery(program({"api/lifetime", "malloc_is_persistent"}).env("NVTHREADS_PERSIST", "heap"));
}

TEST_F(Lifetime, WithPersistNoneTheApiWorksWithoutAStore) {
  const Result crashed = program({"api/counter", "crash"}).env("NVTHREADS_PERSIST", "none").run();
  EXPECT_TRUE(was_killed(crashed));
  EXPECT_EQ(crashed.out, "run 1\n");
  const Command command = program({"api/counter"}).env("NVTHREADS_PERSIST", "none");
  EXPECT_EQ(output_of(command), "run 1\n");
  const std::string statistics = statistics_of(command);
  EXPECT_EQ(json_string(statistics, "pages"), "none");
  EXPECT_EQ(json_string(statistics, "medium"), "none");
  EXPECT_FALSE(fs::exists(store_));
}

TEST_F(Lifetime, NvopenTakesADirectoryOrTheSettings) {
  EXPECT_EQ(output_of(program({"api/opener", "other"})), "opened\n");
  EXPECT_TRUE(fs::exists(dir_ / "other/superblock"));
  EXPECT_FALSE(fs::exists(store_));
  EXPECT_EQ(output_of(program({"api/opener", "-"})), "opened\n");
  EXPECT_TRUE(fs::exists(store_ / "superblock"));
}

TEST_F(Lifetime, AChildProgramDoesNotInheritTheStoresSettings) {
  const Command command = program({"api/lifetime", "starts_a_program", "env"})
                              .env({{"NVTHREADS_FRESH", "1"}, {"NVTHREADS_STATS", statistics_}});
  const std::string environment = output_of(command);
  EXPECT_THAT(environment, HasSubstr("HOME="));
  for (const char* name : {"NVTHREADS_STORE=", "NVTHREADS_FRESH=", "NVTHREADS_STATS="})
    EXPECT_THAT(environment, Not(HasSubstr(name)));
}

TEST_F(Lifetime, AChildProgramGetsAStoreOfItsOwn) {
  const Command command =
      program({"api/lifetime", "starts_a_program", program_path("api/counter")}).env("NVTHREADS_FRESH", "1");
  EXPECT_EQ(output_of(command), "run 1\n");
  EXPECT_EQ(output_of(command), "run 2\n");
  EXPECT_EQ(json_size(inspect(), "objects"), 1);
  EXPECT_EQ(json_string(inspect(), "objects/0/name"), "parent");
}

TEST_F(Lifetime, AForkedChildDoesNotKeepTheStoreInUse) {
  Process parent = program({"api/lifetime", "child_outlives_parent", "env",
                            "NVTHREADS_STORE=" + store_.string(), program_path("api/counter")})
                       .start();
  EXPECT_TRUE(parent.wait().ok());
  EXPECT_THAT(parent.left_behind(kDefaultDeadline), testing::IsEmpty());
  EXPECT_EQ(parent.out(), "run 2\n") << parent.err();
}

TEST_F(Lifetime, AWorkerCanOpenPersistentMemoryForGroupCommits) {
  expect_recovery(program({"api/lifetime", "opened_by_a_worker"})
                      .env({{"NVTHREADS_PAGES", "shared"}, {"PMEM_IS_PMEM_FORCE", "1"}}));
}

class LifetimeWith : public StoreFixture, public testing::WithParamInterface<std::string> {
 protected:
  Command lifetime(const std::string& name) const {
    return program({"api/lifetime", name}).env("NVTHREADS_PAGES", GetParam());
  }
};

TEST_P(LifetimeWith, TheStoreMayOpenAfterThreadsRun) { expect_recovery(lifetime("opened_by_a_worker")); }

TEST_P(LifetimeWith, ThreadsMayRaceToOpenItAndToMakeOneName) {
  EXPECT_TRUE(ran_quietly(lifetime("opened_by_all_at_once").run()));
  EXPECT_EQ(json_integer(inspect(), "blocks"), 1);
}

TEST_P(LifetimeWith, AForkedChildHasAVolatileSnapshot) {
  const Command command = lifetime("forked_child").env("NVTHREADS_WAIT", "0.05");
  const Result first = command.run();
  ASSERT_TRUE(was_killed(first));
  EXPECT_TRUE(is_one_message(first.err, {"forked child", "not kept"}));
  EXPECT_TRUE(ran_quietly(command.run()));
}

TEST_P(LifetimeWith, NvsyncAcknowledgesNothingOnAFailingDisk) { expect_recovery(lifetime("failing_disk")); }

INSTANTIATE_TEST_SUITE_P(, LifetimeWith, testing::Values("tracked", "private", "shared"),
                         [](const auto& info) { return info.param; });

}  // namespace
}  // namespace nvtest

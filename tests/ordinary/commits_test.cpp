// What a store holds after a run with ordinary threads, as a run without them finds it.
#include <fstream>

#include "support/features.h"
#include "support/mode.h"
#include "support/store_fixture.h"

namespace nvtest {
namespace {

class OrdinaryCommits : public StoreFixture {
 protected:
  static Command ordinary(Command command) { return command.env("NVTHREADS_THREADS", "ordinary"); }
  Command scene(const std::string& name) const { return ordinary(program({"ordinary/commits", name})); }
  std::string stored() const { return output_of(program({"ordinary/commits", "show"})); }
  void expect_sound() const { EXPECT_TRUE(passed(tool({"check", store_}).run())); }
};

TEST_F(OrdinaryCommits, AKillLeavesTheLastSync) {
  ASSERT_TRUE(was_killed(scene("killed").run()));
  EXPECT_EQ(stored(), "1 crashed\n");
}

TEST_F(OrdinaryCommits, HoldWholeRegionsAndOneInstantWhileOtherThreadsWrite) {
  ASSERT_TRUE(was_killed(scene("killed_amid_threads").run()));
  EXPECT_EQ(stored(), "10 crashed\n");
}

TEST_F(OrdinaryCommits, AKillAtAnyMomentLosesNoSync) {
  for (int kills = 0; kills < (soaking() ? 300 : 4); ++kills) {
    Process writer = scene("sync_for_ever").env("NVTHREADS_LOG_SIZE", "256K").start();
    ASSERT_TRUE(writer.wait_for_output("\n")) << writer.err();
    std::this_thread::sleep_for(std::chrono::microseconds(kills * 7919 % 30000));
    kill_and_reap(writer);
    const std::string out = "\n" + writer.out();
    const long acknowledged = std::stol(out.substr(out.rfind('\n', out.size() - 2)));
    EXPECT_THAT(std::stol(output_of(scene("show"))), testing::AnyOf(acknowledged, acknowledged + 1));
  }
  expect_sound();
}

TEST_F(OrdinaryCommits, ASyncFailsByNameWhileARegionStaysOpen) {
  const Result result = scene("region_never_ends").run();
  ASSERT_TRUE(was_killed(result));
  EXPECT_TRUE(is_one_message(result.err, {"ordinary threads", "is in a region", "byte 0 of \"state\""}));
  EXPECT_EQ(stored(), "1 crashed\n");
}

TEST_F(OrdinaryCommits, RegionsEndAsTheyDoWithoutTheMode) {
  ASSERT_TRUE(was_killed(scene("regions_that_end_oddly").run()));
  EXPECT_EQ(stored(), "1 crashed\n");
}

TEST_F(OrdinaryCommits, EveryKindOfExitCommits) {
  for (const char* name : {"exit_amid_threads", "by_exit_handler", "by_plain_exit", "by_quick_exit",
                           "by_exec", "with_children"}) {
    remove_tree(store_);
    EXPECT_TRUE(ran_quietly(scene(name).run())) << name;
    EXPECT_EQ(stored(), "1\n") << name;
  }
}

TEST_F(OrdinaryCommits, WhatCannotBeKeptEndsTheProgramAndStaysOutOfTheStore) {
  for (const auto& [name, words] :
       std::map<std::string, Arguments>{{"exit_in_region", {"may lack work", "is in a region"}},
                                        {"abort_region", {"nvabort()", "ordinary threads"}},
                                        {"stray_write", {"past the end of \"text\""}},
                                        {"stray_write_with_threads", {"past the end of \"text\""}}}) {
    remove_tree(store_);
    EXPECT_TRUE(was_refused(scene(name).run(), words)) << name;
    EXPECT_EQ(stored(), "1 crashed\n") << name;
  }
}

TEST_F(OrdinaryCommits, StatisticsCountTheLastCommit) {
  const std::string statistics = statistics_of(scene("by_exit_handler"));
  EXPECT_EQ(json_string(statistics, "pages"), "ordinary");
  EXPECT_EQ(json_integer(statistics, "commits"), 1);
}

TEST_F(OrdinaryCommits, ADaemonKeepsTheStore) {
  Process parent = scene("as_daemon").start();
  ASSERT_TRUE(passed(parent.wait()));
  ASSERT_THAT(parent.left_behind(kDefaultDeadline), testing::IsEmpty());
  EXPECT_EQ(stored(), "1\n");
}

TEST_F(OrdinaryCommits, AnyOtherChildSaysThatItsWritesAreLost) {
  const Result result = scene("with_writing_child").run();
  EXPECT_TRUE(passed(result));
  EXPECT_TRUE(is_one_message(result.err, {"forked child", "lost"}));
  EXPECT_EQ(stored(), "1\n");
}

TEST_F(OrdinaryCommits, TheLogIsTruncatedAndTheReplicaKept) {
  const std::string replica = dir_ / "replica";
  ASSERT_TRUE(
      was_killed(scene("churn").env("NVTHREADS_LOG_SIZE", "1M").env("NVTHREADS_REPLICA", replica).run()));
  remove_tree(store_);
  const Result result = scene("show").env("NVTHREADS_REPLICA", replica).run();
  EXPECT_TRUE(passed(result));
  EXPECT_EQ(result.out, "8 crashed\n");
  EXPECT_TRUE(passed(tool({"check", "--replica", replica, store_}).run()));
}

TEST_F(OrdinaryCommits, ASnapshotKeepsItsState) {
  ASSERT_TRUE(ran_quietly(scene("with_snapshot").run()));
  EXPECT_EQ(stored(), "2\n");
  ASSERT_TRUE(passed(tool({"restore", store_, "first"}).run()));
  EXPECT_THAT(stored(), testing::StartsWith("1"));
  expect_sound();
}

TEST_F(OrdinaryCommits, AStoreOfAnOldFormatOpensOnceItsModeIsGiven) {
  unpack_store("format-2");
  EXPECT_TRUE(was_refused(scene("by_plain_exit").run(), {"too old", "NVTHREADS_PERSIST=named"}));
  EXPECT_TRUE(ran_quietly(scene("by_plain_exit").env("NVTHREADS_PERSIST", "named").run()));
  EXPECT_EQ(output_of(scene("show")), "1\n");
  expect_sound();
}

TEST_F(OrdinaryCommits, ADamagedPageIsFoundAtTheStart) {
  ASSERT_TRUE(ran_quietly(scene("by_plain_exit").run()));
  std::fstream(store_ / "heap").seekp(100).put('x');
  EXPECT_TRUE(was_refused(scene("show").run(), {"damaged", "\"state\""}));
}

TEST_F(OrdinaryCommits, SurvivePowerCuts) {
  const std::string commits = program_path("ordinary/commits");
  EXPECT_TRUE(
      passed(tool({"crashtest", "--threads=ordinary", "--log-size=64K", "--cuts", soaking() ? "2000" : "20",
                   "--check", commits + " show", "--", commits, "exit_amid_threads"})
                 .run(std::chrono::minutes(10))));
}

TEST_F(OrdinaryCommits, WhatTheModeCannotDoIsRefusedByName) {
  const auto expect_refusal = [&](const std::string& setting, const std::string& value) {
    EXPECT_TRUE(
        was_refused(scene("show").env("NVTHREADS_" + setting, value).run(), {setting, "ordinary threads"}));
  };
  expect_refusal("PERSIST", "heap");
  expect_refusal("SYNC", "unlock");
  expect_refusal("PAGES", "private");
  expect_refusal("INTERVAL", "1");
  if (has_feature("resume")) expect_refusal("RESUME", "1");
  if (has_feature("files")) expect_refusal("FILES", "*.db");
  if (has_feature("spaces")) {
    EXPECT_TRUE(was_refused(ordinary(example("pipeline")).run(), {"spaces and pools", "ordinary threads"}));
  }
  if (has_feature("views")) {
    EXPECT_TRUE(was_refused(ordinary(example("signer")).run(), {"memory views", "ordinary threads"}));
  }
  if (has_feature("checked")) {
    EXPECT_TRUE(was_refused(ordinary(program({"checked/dangling"})).run(), {"ordinary threads"}));
  }
  EXPECT_FALSE(exists(store_));
}

}  // namespace
}  // namespace nvtest

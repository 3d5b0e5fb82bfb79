// A forked child takes the store over from a parent that leaves it unchanged. Any other says what it loses.
#include "fork/takeover_fixture.h"

namespace nvtest {
namespace {

TEST_P(Takeover, ADaemonKeepsWhatItWrites) { expect_kept(play("calls_daemon"), "10"); }

TEST_P(Takeover, ADaemonsSyncsAreTrue) { expect_kept(play("daemon_is_killed"), "10, after a crash"); }

TEST_P(Takeover, ADaemonHasTheStoreFromTheStart) {
  Process parent = start_until_ready(play("daemon_idles"));
  EXPECT_EQ(json_string(inspect(), "state"), "in use");
  let_go(parent);
  EXPECT_EQ(json_string(inspect(), "state"), "clean");
}

TEST_P(Takeover, ADaemonFindsTheStoreAgainAfterExec) {
  EXPECT_EQ(run_family(play("daemon_calls_exec").arg(program_path("fork/takeover"))).out, "10\n");
}

TEST_P(Takeover, AGrandchildMayBeTheDaemon) { expect_kept(play("forks_twice"), "10"); }

TEST_P(Takeover, EachGenerationMayWrite) { expect_kept(play("writes_between_the_forks"), "10"); }

TEST_P(Takeover, APlainStoreBeforeExitIsKept) { expect_kept(play("writes_with_no_call"), "10"); }

TEST_P(Takeover, ALockMayBeHeldAcrossTheFork) { expect_kept(play("holds_a_lock_at_the_fork"), "10"); }

TEST_P(Takeover, ThreadsMayWorkBeforeTheParentGoes) {
  expect_kept(play("works_before_its_parent_goes"), "1200, node 7, after a crash");
}

TEST_P(Takeover, TheReplicaIsTakenOverToo) {
  EXPECT_TRUE(
      ran_quietly(run_family(play("works_before_its_parent_goes").env("NVTHREADS_REPLICA", "replica"))));
  EXPECT_TRUE(passed(tool({"check", "--replica", "replica", store_}).run()));
  EXPECT_EQ(play("show").env("NVTHREADS_STORE", "replica").run().out, "1200, node 7, after a crash\n");
}

TEST_P(Takeover, TheTakeoverNeedsNoCallOfTheChilds) {
  Process parent = start_until_ready(play("never_locks_or_syncs"));
  EXPECT_TRUE(eventually([&] {
    return tool({"inspect", "--dump", "state", "--raw", store_}).run().out.find('\x0a') != std::string::npos;
  }));
  let_go(parent);
  EXPECT_EQ(output_of(play("show")), "10, after a crash\n");
}

TEST_P(Takeover, SyncAtUnlockWaitsForTheTakeover) {
  expect_kept(play("is_killed_after_an_unlock").env("NVTHREADS_SYNC", "unlock"), "10, after a crash");
}

TEST_P(Takeover, ADaemonKeepsItsPersistentHeap) {
  EXPECT_TRUE(ran_quietly(run_family(play("daemon_uses_malloc").env("NVTHREADS_PERSIST", "heap"))));
  EXPECT_EQ(output_of(play("show").env("NVTHREADS_PERSIST", "heap")), "0, node 7\n");
}

TEST_P(Takeover, AParentsLaterChangeStaysAndTheChildSaysSo) {
  const Result result = run_family(play("parent_changes_something"));
  EXPECT_TRUE(is_one_message(result.err, {"forked child", "not kept", "no longer holds"}));
  EXPECT_EQ(output_of(play("show")), "1\n");
}

TEST_P(Takeover, AWorkerSpeaksOnlyIfItHasWritten) {
  for (const char* mode : {"named", "heap"}) {
    remove_tree(store_);
    for (const char* ending : {"exit", "_exit", "quick_exit", "exec", "lock"}) {
      SCOPED_TRACE(std::string(mode) + " " + ending);
      Command command =
          play("parent_waits").arg(ending).env({{"NVTHREADS_PERSIST", mode}, {"NVTHREADS_WAIT", "0"}});
      EXPECT_TRUE(ran_quietly(command.run()));
      // A lost region also changes the child's status, which has a test of its own.
      if (std::string_view(ending) == "lock") continue;
      const Result result = command.arg("write").run();
      EXPECT_TRUE(passed(result));
      EXPECT_TRUE(is_one_message(result.err, {"forked child", "not kept", store_}));
    }
  }
}

TEST_P(Takeover, AWorkerThatLosesARegionFails) {
  for (const char* mode : {"named", "heap"}) {
    remove_tree(store_);
    const Result result =
        play("reports_childs_status").env({{"NVTHREADS_PERSIST", mode}, {"NVTHREADS_WAIT", "0"}}).run();
    EXPECT_EQ(result.out, "unlocked\n1\n") << mode;
    EXPECT_TRUE(is_one_message(result.err, {"forked child", "not kept", store_}));
  }
}

TEST_P(Takeover, AWorkersUnlockNeverReturnsIfItMustBeDurable) {
  const Result result =
      play("reports_childs_status").env({{"NVTHREADS_SYNC", "unlock"}, {"NVTHREADS_WAIT", "0"}}).run();
  EXPECT_EQ(result.out, "1\n");
  EXPECT_TRUE(is_one_message(result.err, {"forked child", "must be durable", store_}));
}

TEST_P(Takeover, AWorkerThatASignalEndsSpeaksOnlyIfItHasWritten) {
  EXPECT_TRUE(ran_quietly(play("child_is_terminated").run()));
  const Result result = play("child_is_terminated").arg("write").run();
  EXPECT_TRUE(passed(result));
  EXPECT_TRUE(is_one_message(result.err, {"forked child", "not kept", store_}));
}

TEST_P(Takeover, AWorkerThatTookNoLockSpeaksHoweverItEnds) {
  expect_a_warning_at_any_end(play("child_takes_no_lock"));
}

TEST_P(Takeover, AWorkerThatHasNoStoreAcknowledgesNothing) {
  expect_no_acknowledgement(play("child_only_tries_to_lock"));
}

TEST_P(Takeover, AReaderLeavesTheStoreFree) {
  Process parent = start_until_ready(play("reader_outlives_parent"));
  EXPECT_EQ(output_of(play("show").env("NVTHREADS_WAIT", "0")), "1\n");
  let_go(parent);
}

INSTANTIATE_TEST_SUITE_P(, Takeover, testing::Values("tracked", "private", "shared"),
                         [](const auto& info) { return info.param; });

}  // namespace
}  // namespace nvtest

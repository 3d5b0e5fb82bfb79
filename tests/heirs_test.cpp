// A forked child takes the store over from a parent that leaves it unchanged. Any other says what it loses.
#include "persistent/fixture.h"

namespace nvtest {
namespace {

class Heirs : public StoreFixture, public testing::WithParamInterface<std::string> {
 protected:
  // No test depends on how long a parent takes to exit.
  Command heirs(const std::string& name) const {
    return program({"heirs", name}).env({{"NVTHREADS_PAGES", GetParam()}, {"NVTHREADS_WAIT", "60"}});
  }

  // What the parent and all its descendants have written by the time they have all gone.
  static Result run_family(const Command& command) {
    Process parent = command.start();
    Result result = parent.wait();
    EXPECT_THAT(parent.left_behind(kDefaultDeadline), testing::IsEmpty());
    result.out = parent.out();
    result.err = parent.err();
    return result;
  }

  // Leaves the child waiting for the end of its input.
  static Process start_until_ready(Command command) {
    Process parent = command.piped_stdin().start();
    EXPECT_TRUE(parent.wait().ok());
    EXPECT_TRUE(eventually([&] { return parent.out() == "ready\n"; })) << parent.err();
    return parent;
  }

  static void let_go(Process& parent) {
    parent.close_input();
    EXPECT_THAT(parent.left_behind(kDefaultDeadline), testing::IsEmpty());
    EXPECT_EQ(parent.err(), "");
  }

  void expect_kept(const Command& command, const std::string& shown) const {
    EXPECT_TRUE(ran_quietly(run_family(command)));
    EXPECT_EQ(output_of(heirs("show")), shown + "\n");
    EXPECT_TRUE(passed(tool({"check", store_}).run()));
  }
};

TEST_P(Heirs, ADaemonKeepsWhatItWrites) { expect_kept(heirs("calls_daemon"), "10"); }

TEST_P(Heirs, ADaemonsSyncsAreTrue) { expect_kept(heirs("daemon_is_killed"), "10, after a crash"); }

TEST_P(Heirs, ADaemonHasTheStoreFromTheStart) {
  Process parent = start_until_ready(heirs("daemon_idles"));
  EXPECT_EQ(json_string(inspect(), "state"), "in use");
  let_go(parent);
  EXPECT_EQ(json_string(inspect(), "state"), "clean");
}

TEST_P(Heirs, ADaemonFindsTheStoreAgainAfterExec) {
  EXPECT_EQ(run_family(heirs("daemon_calls_exec").arg(persistent_path("heirs"))).out, "10\n");
}

TEST_P(Heirs, AGrandchildMayBeTheDaemon) { expect_kept(heirs("forks_twice"), "10"); }

TEST_P(Heirs, EachGenerationMayWrite) { expect_kept(heirs("writes_between_the_forks"), "10"); }

TEST_P(Heirs, APlainStoreBeforeExitIsKept) { expect_kept(heirs("writes_with_no_call"), "10"); }

TEST_P(Heirs, ALockMayBeHeldAcrossTheFork) { expect_kept(heirs("holds_a_lock_at_the_fork"), "10"); }

TEST_P(Heirs, ThreadsMayWorkBeforeTheParentGoes) {
  expect_kept(heirs("works_before_its_parent_goes"), "1200, node 7, after a crash");
}

TEST_P(Heirs, TheReplicaIsTakenOverToo) {
  EXPECT_TRUE(
      ran_quietly(run_family(heirs("works_before_its_parent_goes").env("NVTHREADS_REPLICA", "replica"))));
  EXPECT_TRUE(passed(tool({"check", "--replica", "replica", store_}).run()));
  EXPECT_EQ(heirs("show").env("NVTHREADS_STORE", "replica").run().out, "1200, node 7, after a crash\n");
}

TEST_P(Heirs, TheTakeoverNeedsNoCallOfTheChilds) {
  Process parent = start_until_ready(heirs("never_locks_or_syncs"));
  EXPECT_TRUE(eventually([&] {
    return tool({"inspect", "--dump", "state", "--raw", store_}).run().out.find('\x0a') != std::string::npos;
  }));
  let_go(parent);
  EXPECT_EQ(output_of(heirs("show")), "10, after a crash\n");
}

TEST_P(Heirs, SyncAtUnlockWaitsForTheTakeover) {
  expect_kept(heirs("is_killed_after_an_unlock").env("NVTHREADS_SYNC", "unlock"), "10, after a crash");
}

TEST_P(Heirs, ADaemonKeepsItsPersistentHeap) {
  EXPECT_TRUE(ran_quietly(run_family(heirs("daemon_uses_malloc").env("NVTHREADS_PERSIST", "heap"))));
  EXPECT_EQ(output_of(heirs("show").env("NVTHREADS_PERSIST", "heap")), "0, node 7\n");
}

TEST_P(Heirs, SpacesAndPoolsComeAlong) {
  EXPECT_TRUE(ran_quietly(run_family(heirs("has_spaces_and_pools"))));
  EXPECT_EQ(output_of(heirs("show_spaces_and_pools")), "10 2 1 2 1 1\n");
  EXPECT_TRUE(passed(tool({"check", store_}).run()));
}

TEST_P(Heirs, AParentsLaterChangeStaysAndTheChildSaysSo) {
  const Result result = run_family(heirs("parent_changes_something"));
  EXPECT_TRUE(is_one_message(result.err, {"forked child", "not kept", "no longer holds"}));
  EXPECT_EQ(output_of(heirs("show")), "1\n");
}

TEST_P(Heirs, AWorkerSpeaksOnlyIfItHasWritten) {
  for (const char* mode : {"named", "heap"}) {
    remove_tree(store_);
    for (const char* ending : {"exit", "_exit", "quick_exit", "exec", "lock"}) {
      SCOPED_TRACE(std::string(mode) + " " + ending);
      Command command =
          heirs("parent_waits").arg(ending).env({{"NVTHREADS_PERSIST", mode}, {"NVTHREADS_WAIT", "0"}});
      EXPECT_TRUE(ran_quietly(command.run()));
      // A lost region also changes the child's status, which has a test of its own.
      if (std::string_view(ending) == "lock") continue;
      const Result result = command.arg("write").run();
      EXPECT_TRUE(passed(result));
      EXPECT_TRUE(is_one_message(result.err, {"forked child", "not kept", store_}));
    }
  }
}

TEST_P(Heirs, AWorkerThatLosesARegionFails) {
  for (const char* mode : {"named", "heap"}) {
    remove_tree(store_);
    const Result result =
        heirs("reports_childs_status").env({{"NVTHREADS_PERSIST", mode}, {"NVTHREADS_WAIT", "0"}}).run();
    EXPECT_EQ(result.out, "unlocked\n1\n") << mode;
    EXPECT_TRUE(is_one_message(result.err, {"forked child", "not kept", store_}));
  }
}

TEST_P(Heirs, AWorkersUnlockNeverReturnsIfItMustBeDurable) {
  const Result result =
      heirs("reports_childs_status").env({{"NVTHREADS_SYNC", "unlock"}, {"NVTHREADS_WAIT", "0"}}).run();
  EXPECT_EQ(result.out, "1\n");
  EXPECT_TRUE(is_one_message(result.err, {"forked child", "must be durable", store_}));
}

TEST_P(Heirs, AWorkerThatASignalEndsSpeaksOnlyIfItHasWritten) {
  EXPECT_TRUE(ran_quietly(heirs("child_is_terminated").run()));
  const Result result = heirs("child_is_terminated").arg("write").run();
  EXPECT_TRUE(passed(result));
  EXPECT_TRUE(is_one_message(result.err, {"forked child", "not kept", store_}));
}

TEST_P(Heirs, AWorkerThatTookNoLockSpeaksHoweverItEnds) {
  for (const auto& [ending, status] : {std::pair("terminate", -SIGTERM),
                                       {"reset", -SIGTERM},
                                       {"one_shot", -SIGTERM},
                                       {"suspended", -SIGTERM},
                                       {"_Fork", -SIGTERM},
                                       {"abort", -SIGABRT},
                                       {"fault", -SIGSEGV},
                                       {"exit_group", 0}}) {
    for (Command command : {heirs("child_takes_no_lock"), heirs("forks_in_a_view").arg("no lock")}) {
      SCOPED_TRACE(ending);
      command.arg(ending).env("NVTHREADS_WAIT", "0");
      EXPECT_EQ(output_of(command), std::to_string(status) + "\n");
      const Result result = command.arg("write").run();
      EXPECT_EQ(result.out, std::to_string(status) + "\n");
      EXPECT_TRUE(is_one_message(result.err, {"forked child", "not kept", store_}));
    }
  }
}

TEST_P(Heirs, AWorkerThatHasNoStoreAcknowledgesNothing) {
  for (const std::string sync : {"background", "unlock"}) {
    for (Command command : {heirs("child_only_tries_to_lock"), heirs("forks_in_a_view").arg("locks")}) {
      SCOPED_TRACE(sync);
      command.env({{"NVTHREADS_SYNC", sync}, {"NVTHREADS_WAIT", "0"}});
      EXPECT_EQ(output_of(command), "unlocked\n0\n");
      const Result result = command.arg("write").run();
      EXPECT_EQ(result.out, sync == "unlock" ? "1\n" : "unlocked\n1\n");
      EXPECT_TRUE(is_one_message(result.err, {"forked child", "not kept", store_}));
    }
  }
}

TEST_P(Heirs, AReaderLeavesTheStoreFree) {
  Process parent = start_until_ready(heirs("reader_outlives_parent"));
  EXPECT_EQ(output_of(heirs("show").env("NVTHREADS_WAIT", "0")), "1\n");
  let_go(parent);
}

INSTANTIATE_TEST_SUITE_P(, Heirs, testing::Values("private", "shared"),
                         [](const auto& info) { return info.param; });

}  // namespace
}  // namespace nvtest

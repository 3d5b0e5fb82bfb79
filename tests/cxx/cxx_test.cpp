// nvthreads.hpp and nvabort().
#include "support/store_fixture.h"

namespace nvtest {
namespace {

class Cxx : public StoreFixture {
 protected:
  Command run_case(const char* name, const char* pages = "tracked") const {
    return program({"cxx/containers", name}).env("NVTHREADS_PAGES", pages);
  }

  void expect_no_leak() const {
    EXPECT_TRUE(ran_quietly(tool({"check", store_}).run()));
    EXPECT_EQ(json_size(tool({"gc", "--json", store_}).run().out, "unreachable"), 0U);
  }

  void kill_again_and_again(const Command& command) const {
    for (int round = 0; round < 5; ++round) {
      Process process = command.start();
      ASSERT_TRUE(process.wait_for_output("working")) << process.wait();
      std::this_thread::sleep_for(std::chrono::milliseconds(7 * round));
      kill_and_reap(process);
      expect_no_leak();
    }
    EXPECT_GT(json_integer(inspect(), "blocks"), 100);
    EXPECT_TRUE(ran_quietly(run_case("audit_only").run()));
  }
};

// The parameter is a page policy that can abort.
class CxxWith : public Cxx, public testing::WithParamInterface<const char*> {
 protected:
  Command play(const char* name) const { return run_case(name, GetParam()); }
};

TEST_P(CxxWith, ContainersSurviveKillsAndExceptions) { kill_again_and_again(play("enter_and_throw")); }

TEST_F(Cxx, ContainersSurviveKillsWithSharedPages) {
  kill_again_and_again(run_case("enter", "shared").env("NVTHREADS_SYNC", "unlock"));
}

TEST_P(CxxWith, RacingThreadsGetOneWholeObject) {
  EXPECT_TRUE(ran_quietly(play("racing_threads_get_one_object").run()));
  EXPECT_EQ(json_integer(inspect(), "blocks"), 100);
}

TEST_F(Cxx, MismatchesAndFailedConstructorsThrowAndLeakNothing) {
  for (const char* pages : {"tracked", "private", "shared"}) {
    EXPECT_TRUE(ran_quietly(run_case("mismatches_and_failed_constructors_throw", pages).run()));
    EXPECT_EQ(json_integer(inspect(), "blocks"), 2);
  }
}

TEST_F(Cxx, AnArrayChecksItsBounds) {
  for (const char* said : {"", "found\n"}) EXPECT_EQ(output_of(run_case("an_array_checks_its_bounds")), said);
}

TEST_P(CxxWith, AbortsNest) {
  expect_recovery(play("aborts_nest"));
  EXPECT_EQ(json_integer(inspect(), "blocks"), 2);
}

TEST_P(CxxWith, AbortedMemoryIsUsedAgain) {
  EXPECT_TRUE(ran_quietly(play("aborted_memory_is_used_again").run()));
  EXPECT_EQ(json_integer(inspect(), "blocks"), 0);
}

TEST_P(CxxWith, AnAbortThatCannotUndoEndsTheProgramAndCommitsNothing) {
  EXPECT_TRUE(was_refused(play("seen_by_a_new_thread").run(), {"nvabort", "another thread"}));
  EXPECT_TRUE(was_refused(play("seen_through_a_lock").run(), {"nvabort", "another thread"}));
  EXPECT_TRUE(was_refused(run_case("unseen", "shared").run(), {"nvabort", "private pages"}));
  EXPECT_TRUE(
      was_refused(play("unseen").env({{"NVTHREADS_PERSIST", "heap"}, {"NVTHREADS_STORE", "heap"}}).run(),
                  {"nvabort", "heap"}));
  EXPECT_EQ(output_of(play("unseen")), "undone\n");
}

INSTANTIATE_TEST_SUITE_P(, CxxWith, testing::Values("tracked", "private"),
                         [](const auto& info) { return info.param; });

}  // namespace
}  // namespace nvtest

// Half an update that a dead thread has left commits with its repair, or never.
#include "support/store_fixture.h"

namespace nvtest {
namespace {

class DeadOwners : public StoreFixture, public testing::WithParamInterface<std::string> {
 protected:
  Result play(const std::string& name, const std::string& how = "", const std::string& sync = "") const {
    remove_tree(store_);
    return program({"regions/dead_owners", name, how})
        .env({{"NVTHREADS_PAGES", GetParam()}, {"NVTHREADS_SYNC", sync}})
        .run();
  }
  std::string recovered() const { return output_of(program({"regions/dead_owners", "show_pair"})); }
};

TEST_P(DeadOwners, LeaveNothingIfTheRepairIsNotOver) {
  for (const char* name : {"crashes_unrepaired", "crashes_in_the_repair"}) {
    EXPECT_TRUE(was_killed(play(name))) << name;
    EXPECT_EQ(recovered(), "0 0 crashed\n") << name;
  }
}

TEST_P(DeadOwners, AreKeptWithTheRepair) {
  for (const char* how : {"return", "cancel", "persistent"}) {
    EXPECT_TRUE(was_killed(play("crashes_repaired", how))) << how;
    EXPECT_EQ(recovered(), "1 1 crashed\n") << how;
    EXPECT_TRUE(ran_quietly(play("exits_repaired", how, "unlock"))) << how;
    EXPECT_EQ(recovered(), "1 1 clean\n") << how;
  }
}

TEST_P(DeadOwners, FailAnExitWithNoRepair) {
  for (const auto& [name, how] : {std::pair("exits_unrepaired", "return"),
                                  {"exits_unrepaired", "cancel"},
                                  {"exits_unrepaired", "persistent"},
                                  {"exits_repaired", "two"},
                                  {"gives_the_mutex_up", ""}}) {
    EXPECT_TRUE(was_refused(play(name, how), {"nobody has repaired"})) << name << " " << how;
    EXPECT_EQ(recovered(), "0 0 crashed\n") << name << " " << how;
  }
}

TEST_P(DeadOwners, AreLostWithAnExitInTheRepair) {
  EXPECT_THAT(play("exits_in_the_repair").err, HasSubstr("inside a region"));
  EXPECT_EQ(recovered(), "0 0 crashed\n");
}

TEST_P(DeadOwners, MayBeReplacedAlongWithTheMutex) {
  EXPECT_TRUE(ran_quietly(play("gives_the_mutex_up", "anew")));
  EXPECT_EQ(recovered(), "2 2 clean\n");
}

TEST_P(DeadOwners, LetNoDurableUnlockReturnThatHasSeenThem) {
  EXPECT_TRUE(
      was_refused(play("unlocks_before_the_repair", "", "unlock"), {"deadlock", "nobody has repaired"}));
  EXPECT_EQ(recovered(), "0 0 crashed\n");
}

TEST_P(DeadOwners, HoldNothingUpIfTheyWroteNothing) {
  EXPECT_TRUE(ran_quietly(play("owner_wrote_nothing")));
  EXPECT_EQ(recovered(), "0 1 clean\n");
}

TEST_P(DeadOwners, AreJudgedByTheirLastRegionAfterABurst) {
  EXPECT_TRUE(was_refused(play("cancelled_after_a_burst", "writing"), {"cancelled"}));
  EXPECT_EQ(recovered(), "0 0 crashed\n");
  EXPECT_TRUE(ran_quietly(play("cancelled_after_a_burst")));
}

INSTANTIATE_TEST_SUITE_P(, DeadOwners, testing::Values("tracked", "private", "shared"),
                         [](const auto& info) { return info.param; });

}  // namespace
}  // namespace nvtest

// Spaces and pools in snapshots, and restoring one alone.
#include "cli/snapshot_fixture.h"

namespace nvtest {
namespace {

class RestoringParts : public SnapshotFixture {
 protected:
  // The snapshot "one" has version 1, and the store 2.
  void SetUp() override {
    parts({"write", "1"});
    succeed({"snapshot", store_, "one"});
    parts({"write", "2"});
  }

  std::string parts(Arguments commands) const {
    commands.insert(commands.begin(), "spaces/parts");
    return output_of(program(commands));
  }

  // Those of the heap, the two spaces and the two pools. Nothing may have leaked or be out of place.
  std::string versions() const {
    EXPECT_THAT(output_of(tool({"check", store_})), testing::Not(HasSubstr("note")));
    EXPECT_EQ(json_size(tool({"gc", "--json", store_}).run().out, "unreachable"), 0U);
    return parts({"show"});
  }
};

TEST_F(RestoringParts, AWholeStoreTakesThemAllBack) {
  parts({"kill", "destroy", "first"});
  succeed({"restore", store_, "one"});
  EXPECT_EQ(versions(), "1 1 1 1 1");
  succeed({"restore", store_, "before-restore"});
  EXPECT_EQ(versions(), "2 2 - - 2");
}

TEST_F(RestoringParts, EachGoesBackAloneAndCanBeUsed) {
  EXPECT_THAT(output_of(tool({"restore", "--space", "1", store_, "one"})),
              HasSubstr("restored space 1 from"));
  EXPECT_EQ(versions(), "2 2 1 2 2");
  succeed({"restore", "--pool", "first", store_, "one"});
  EXPECT_EQ(versions(), "2 2 1 1 2");
  succeed({"restore", "--space", "1", store_, "before-restore"});
  succeed({"restore", "--space", "0", store_, "one"});
  EXPECT_EQ(versions(), "2 1 2 1 2");
  parts({"write", "3"});
  EXPECT_EQ(versions(), "3 3 3 3 3");
}

TEST_F(RestoringParts, OneThatWasRemovedOrMadeAnewComesBack) {
  parts({"kill", "destroy", "first", "create", "first"});
  EXPECT_EQ(versions(), "2 2 - 0 2");
  succeed({"restore", "--space", "1", store_, "one"});
  succeed({"restore", "--pool", "first", store_, "one"});
  EXPECT_EQ(versions(), "2 2 1 1 2");
  parts({"write", "4"});
  EXPECT_EQ(versions(), "4 4 4 4 4");
}

TEST_F(RestoringParts, APoolBringsItsLayoutBack) {
  const auto take = [&](const char* step) { return output_of(program({"spaces/pool_layouts", step})); };
  ASSERT_EQ(take("first"), "ok ");
  succeed({"snapshot", store_, "typed"});
  ASSERT_EQ(take("accept"), "ok ");
  succeed({"restore", "--pool", "bank", store_, "typed"});
  EXPECT_EQ(take("changed"), "EPROTO ");
  EXPECT_EQ(take("first"), "ok ");
  succeed({"check", store_});
}

TEST_F(RestoringParts, WhatIsMissingOrWouldReplaceAnotherIsRefused) {
  EXPECT_TRUE(was_refused(tool({"restore", "--space", "7", store_, "one"}).run(), {"no space 7"}));
  EXPECT_TRUE(was_refused(tool({"restore", "--pool", "x", store_, "one"}).run(), {"no pool called \"x\""}));
  EXPECT_EQ(tool({"restore", "--pool", "first", "--space", "1", store_, "one"}).run().exit_code, 2);
  parts({"kill", "destroy", "second"});
  parts({"create", "other"});
  output_of(program({"spaces/counter"}));
  EXPECT_TRUE(was_refused(tool({"restore", "--pool", "second", store_, "one"}).run(), {"pool \"other\""}));
  EXPECT_TRUE(was_refused(tool({"restore", "--space", "1", store_, "one"}).run(), {"spaces/counter"}));
  EXPECT_THAT(snapshots_of(store_), testing::ElementsAre("one"));
  EXPECT_EQ(versions(), "2 2 - 2 -");
}

TEST_F(RestoringParts, AKillLeavesASpaceInEitherState) {
  kill_at_each_step({"restore", "--space", "1", store_, "one"},
                    [&] { EXPECT_THAT(versions(), testing::AnyOf("2 2 2 2 2", "2 2 1 2 2")); });
  EXPECT_EQ(versions(), "2 2 1 2 2");
}

}  // namespace
}  // namespace nvtest

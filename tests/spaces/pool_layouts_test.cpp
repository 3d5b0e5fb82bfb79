// A pool keeps the layout of its root, and of all that this leads to.
#include "support/store_fixture.h"

namespace nvtest {
namespace {

class PoolLayouts : public StoreFixture {
 protected:
  std::string errors_of(Arguments steps) const {
    steps.insert(steps.begin(), "spaces/pool_layouts");
    return output_of(program(steps));
  }
};

TEST_F(PoolLayouts, AChangeBehindAPointerIsRefusedUntilItIsAccepted) {
  EXPECT_EQ(errors_of({"first"}), "ok ");
  EXPECT_EQ(errors_of({"changed", "renamed", "first"}), "EPROTO ok ok ");
  EXPECT_EQ(errors_of({"accept"}), "ok ");
  EXPECT_EQ(errors_of({"changed", "first"}), "ok EPROTO ");
  EXPECT_TRUE(passed(tool({"check", store_}).run()));
}

TEST_F(PoolLayouts, ARootWithoutOneGetsItWhenItIsFirstFound) {
  EXPECT_EQ(errors_of({"untyped", "changed"}), "ok ok ");
  EXPECT_EQ(errors_of({"first"}), "EPROTO ");
}

TEST_F(PoolLayouts, OnlyPrivatePagesRefuseAnAtomic) {
  const Command command = program({"spaces/pool_layouts", "atomic", "first"});
  EXPECT_EQ(output_of(Command(command).env("NVTHREADS_PAGES", "private")), "EOPNOTSUPP ok ");
  EXPECT_EQ(output_of(Command(command).env("NVTHREADS_PAGES", "tracked")), "ok ok ");
}

TEST_F(PoolLayouts, GoWithTheirPools) {
  EXPECT_EQ(errors_of({"first", "destroy", "changed", "first"}), "ok ok ok EPROTO ");
}

}  // namespace
}  // namespace nvtest

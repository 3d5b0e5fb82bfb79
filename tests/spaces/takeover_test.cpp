// Spaces and pools in a child that takes the store over.
#include "fork/takeover_fixture.h"

namespace nvtest {
namespace {

TEST_P(Takeover, SpacesAndPoolsComeAlong) {
  EXPECT_TRUE(ran_quietly(run_family(play("has_spaces_and_pools", "spaces/takeover"))));
  EXPECT_EQ(output_of(play("show_spaces_and_pools", "spaces/takeover")), "10 2 1 2 1 1\n");
  EXPECT_TRUE(passed(tool({"check", store_}).run()));
}

}  // namespace
}  // namespace nvtest

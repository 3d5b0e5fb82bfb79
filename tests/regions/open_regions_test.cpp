// No region outlasts its locks, whatever its thread does next.
#include "support/store_fixture.h"

namespace nvtest {
namespace {

class OpenRegions : public StoreFixture,
                    public testing::WithParamInterface<std::tuple<const char*, const char*>> {};

TEST_P(OpenRegions, EndInTimeToBeRecovered) {
  const auto [name, pages] = GetParam();
  const Command command = program({"regions/open_regions", name}).env("NVTHREADS_PAGES", pages);
  EXPECT_EQ(output_of(command), "");
  EXPECT_EQ(output_of(command), "found\n");
}

INSTANTIATE_TEST_SUITE_P(, OpenRegions,
                         testing::Combine(testing::Values("main_exits_first", "name_from_a_busy_thread",
                                                          "unlocked_while_the_locker_sleeps",
                                                          "initialised_while_held", "ignored_lock_is_freed"),
                                          testing::Values("tracked", "private", "shared")));

}  // namespace
}  // namespace nvtest

// Spaces and pools together with views, which their containers and domains are.
#include "spaces/fixture.h"
#include "store/kept_store.h"

namespace nvtest {
namespace {

INSTANTIATE_TEST_SUITE_P(
    WithViews, SpaceCases,
    testing::ValuesIn(std::vector<SpaceCase>{
        {"with_views/containers", "privileges", false},
        {"with_views/containers", "a_patched_store_obeys_a_container", false, {"tracked", "private"}},
        {"with_views/containers", "a_call_that_waits_for_a_page_outlasts_a_change", false, {"tracked"}},
        {"with_views/containers", "a_stored_domain_is_closed", true, {"tracked", "private", "shared"}},
        {"with_views/containers", "they_go_with_their_space", false, {"tracked", "private"}},
        {"with_views/sealed", "", true, {"shared"}},
        {"with_views/pools", "counted_across_threads", false}}),
    name_of_space_case);

TEST_F(Spaces, PoolsWorkInViewsWithoutKeys) {
  EXPECT_TRUE(passed(
      program({"spaces/with_views/pools", "counted_across_threads"}).env("NVTHREADS_KEYS", "0").run()));
}

TEST_F(KeptStore, OfFormat2HasItsSpacesAndPools) {
  for (const char* pages : {"tracked", "private", "shared"}) {
    unpack_store("format-2");
    EXPECT_TRUE(ran_quietly(verify().env("NVTHREADS_PAGES", pages).run()));
    EXPECT_TRUE(
        ran_quietly(program({"spaces/with_views/keepsake", "verify"}).env("NVTHREADS_PAGES", pages).run()));
  }
}

}  // namespace
}  // namespace nvtest

// Atomics, and what is built on them: right by default, and refused with private pages where that can be
// seen.
#include "support/store_fixture.h"

namespace nvtest {
namespace {

using Atomics = StoreFixture;

class AtomicHandover : public StoreFixture, public testing::WithParamInterface<std::string> {};

TEST_P(AtomicHandover, IsRightByDefault) {
  EXPECT_EQ(json_string(statistics_of(program({"tracked/handovers", GetParam()})), "pages"), "tracked");
}

INSTANTIATE_TEST_SUITE_P(, AtomicHandover,
                         testing::Values("future", "latch", "barrier", "semaphore", "flag",
                                         "wait_and_notify"),
                         [](const auto& info) { return info.param; });

TEST_F(Atomics, ACounterLosesNothingAndPersists) {
  for (const char* count : {"200000\n", "400000\n"})
    EXPECT_EQ(output_of(program({"tracked/handovers", "counter"})), count);
}

TEST_F(Atomics, TbbLeavesNoStaleElement) {
  for (const char* round : {"5\n", "10\n"}) EXPECT_EQ(output_of(program({"tracked/parallel_for"})), round);
}

TEST_F(Atomics, OnlyPrivatePagesRefuseARootThatHoldsOne) {
  const auto roots_with = [&](const char* pages) {
    return output_of(program({"tracked/handovers", "roots"}).env("NVTHREADS_PAGES", pages));
  };
  const std::string refusals = roots_with("private");
  EXPECT_THAT(refusals, testing::AllOf(HasSubstr("plain: opened"), HasSubstr("NVTHREADS_PAGES=tracked")));
  for (const std::string name : {"member", "flag", "element", "pointer"})
    EXPECT_THAT(refusals, HasSubstr('"' + name + "\" holds or may lead to a std::atomic"));
  for (const char* pages : {"tracked", "shared"})
    EXPECT_EQ(roots_with(pages),
              "plain: opened\nmember: opened\nflag: opened\nelement: opened\npointer: opened\n");
}

TEST_F(Atomics, OnlyPrivatePagesRefuseTbb) {
  Command command = program({"tracked/parallel_for"});
  EXPECT_TRUE(was_refused(command.env("NVTHREADS_PAGES", "private").run(), {"TBB", "NVTHREADS_PAGES"}));
  EXPECT_EQ(output_of(command.env("NVTHREADS_PAGES", "shared")), "5\n");
}

TEST_F(Atomics, TbbIsNoticedIfItIsLoadedLater) {
  Command command = program({"tracked/late_library", "parallel_for.so"});
  EXPECT_EQ(output_of(command), "5\n");
  EXPECT_TRUE(was_refused(command.env("NVTHREADS_PAGES", "private").run(), {"TBB", "NVTHREADS_PAGES"}));
}

}  // namespace
}  // namespace nvtest

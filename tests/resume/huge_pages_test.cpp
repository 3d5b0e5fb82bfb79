// A job keeps the huge pages that it has natively. The program checks that itself.
#include "resume/fixture.h"

namespace nvtest {
namespace {

class HugePagesOfAJob : public testing::TestWithParam<std::string> {};

TEST_P(HugePagesOfAJob, LastThroughCommitsAndResumes) {
  constexpr int kSkipped = 77;
  const TempDir dir;
  const Command command =
      job(dir, {program_path("resume/huge_pages")}, "0.05").env("NVTHREADS_TRACKING", GetParam());
  const Result result = command.run();
  if (result.exit_code == kSkipped) GTEST_SKIP() << "the kernel makes no huge pages of a memfd";
  ASSERT_EQ(result.exit_code, kStopped) << result;
  EXPECT_EQ(history_of(dir, command), "s.");
}

INSTANTIATE_TEST_SUITE_P(, HugePagesOfAJob, testing::Values("auto", "checksums"),
                         [](const auto& each) { return each.param; });

}  // namespace
}  // namespace nvtest

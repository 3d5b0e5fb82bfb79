// System calls that write to the heap while commits keep protecting it again.
#include <gtest/gtest.h>

#include "support/command.h"
#include "support/paths.h"

namespace nvtest {
namespace {

TEST(KernelBuffers, AreOpenedAgainWhenACommitFallsIntoTheCall) {
  const TempDir dir;
  const Result result = Command(dir, {program_path("conformance/kernel/ioctl_into_heap")})
                            .preload()
                            .env({{"NVTHREADS_PAGES", "shared"}, {"NVTHREADS_INTERVAL", "0.001"}})
                            .run();
  EXPECT_TRUE(result.ok()) << result;
}

}  // namespace
}  // namespace nvtest

// A bank in spaces and pools, under kills and power cuts.
#include "crash/crash_fixture.h"

namespace nvtest {
namespace {

INSTANTIATE_TEST_SUITE_P(Spaces, Crash,
                         testing::Values(CrashSetting{"spaces/bank", "tracked", "background", "file"},
                                         CrashSetting{"spaces/bank", "tracked", "unlock", "pmem"},
                                         CrashSetting{"spaces/bank", "private", "background", "file"},
                                         CrashSetting{"spaces/bank", "private", "unlock", "pmem"},
                                         CrashSetting{"spaces/bank", "shared", "background", "file"}),
                         name_of_setting);

using SpacesAndPools = StoreFixture;

TEST_F(SpacesAndPools, SurvivePowerCuts) {
  write_file(dir_ / "board", std::string(sizeof(board), 0));
  const std::string workload = program_path("spaces/bank");
  const std::string checker =
      workload + " board work 0 0 && " + command_path() + " check \"$NVTHREADS_STORE\"";
  for (const char* pages : {"tracked", "private", "shared"}) {
    const Result result = tool({"crashtest", "--check", checker, "--cuts", soaking() ? "1000" : "10",
                                "--seed", "1", "--pages", pages, "--", workload, "board", "work", "60", "10"})
                              .run(std::chrono::seconds(600));
    EXPECT_TRUE(result.ok()) << result;
  }
}

}  // namespace
}  // namespace nvtest

// Kills workloads that use locks, atomics and both, at random moments.
//
// The moments come from a fixed seed. NVTEST_SEED chooses another.
#include "crash/crash_fixture.h"

namespace nvtest {
namespace {

TEST_P(Crash, LosesNothingThatWasPromised) {
  const char* chosen = std::getenv("NVTEST_SEED");
  const std::string seed = chosen != nullptr ? chosen : "1";
  const std::string salted = seed + workload_ + mode_ + sync_ + medium_;
  std::seed_seq sequence(salted.begin(), salted.end());
  random_.seed(sequence);

  for (int kill = 0; kill < kills_at_work(pages_); kill++) {
    SCOPED_TRACE("kill " + std::to_string(kill) + " with NVTEST_SEED=" + seed);
    kill_at_work(/*with_nvsync=*/kill % 2 == 0, /*one_worker=*/kill % 3 == 1, /*await_promise=*/kill < 2);
    if (!HasFailure() && kill % 3 == 2) kill_in_recovery();
    if (HasFailure()) return;
  }
  finish_cleanly();

  EXPECT_GT(kills_after_nvsync_, 0);
  EXPECT_GT(kills_after_settling_, 0);
  EXPECT_GT(kills_in_recovery_, 0);
}

INSTANTIATE_TEST_SUITE_P(, Crash,
                         testing::Combine(testing::Values("crash/bank", "crash/list"),
                                          testing::Values("private", "shared"),
                                          testing::Values("background", "unlock"),
                                          testing::Values("file", "pmem")),
                         name_of_setting);

std::vector<CrashSetting> tracked_settings() {
  std::vector<CrashSetting> settings;
  size_t turn = 0;
  for (const std::string workload : {"bank", "list", "neighbours", "tickets", "relay", "exchange"}) {
    for (const auto& [mode, sync, medium] : tracked_configurations(turn++))
      settings.emplace_back("crash/" + workload, mode, sync, medium);
  }
  return settings;
}

INSTANTIATE_TEST_SUITE_P(Tracked, Crash, testing::ValuesIn(tracked_settings()), name_of_setting);

INSTANTIATE_TEST_SUITE_P(Lanes, Crash,
                         testing::Combine(testing::Values("crash/tallies"),
                                          testing::Values("tracked_default"),
                                          testing::Values("background", "unlock"), testing::Values("pmem")),
                         name_of_setting);

// Private pages can abort too, and atomics work in shared ones.
INSTANTIATE_TEST_SUITE_P(Others, Crash,
                         testing::Values(CrashSetting{"crash/neighbours", "private", "background", "file"},
                                         CrashSetting{"crash/tickets", "shared", "background", "file"}),
                         name_of_setting);

}  // namespace
}  // namespace nvtest

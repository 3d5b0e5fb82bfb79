// With tracked pages, threads see each other's writes without a call of the library's. No power cut may then
// keep a write and lose one that came before it. Each rule that orders the log has its scenarios:
//
//   A locked read-modify-write ties regions together        tickets, loose_tickets
//   A write outside regions depends on the open ones        small_array, dense_array
//   A commit takes along all writes outside regions         volatile_queue, persistent_queue, lock_free_stack
//   ... but not half of an object that is being named       names
//   With OpenMP, a commit depends on all open regions       openmp
#include <gtest/gtest.h>

#include "model/campaign.h"
#include "model/seeds.h"
#include "support/page_modes.h"

namespace nvtest {
namespace {

// The scenario and the mode.
class Order : public testing::TestWithParam<std::tuple<std::string, std::string>> {};

TEST_P(Order, SurvivesPowerCuts) {
  const auto [scenario, mode] = GetParam();
  // In a soak, these nine and the random program make 100,000 for each mode.
  const size_t wanted = soaking() ? share_of_soak(10'700) : 120;
  Coverage coverage;
  for (uint64_t seed = first_seed(scenario + mode); coverage.cuts < wanted; ++seed) {
    // A worker's durable unlock would wait for its master's region, which waits for the worker.
    const bool syncs_at_unlock = seed % 2 == 0 && scenario != "openmp";
    nvtest::Setup setup{mode, syncs_at_unlock ? "unlock" : "background", seed / 2 % 2 == 0, false};
    setup.scenario = scenario;
    setup.recovery_odds = 32;
    ASSERT_EQ(Campaign(setup, seed, coverage).run(1, soaking() ? 150 : 60), "")
        << "campaign " << seed << ", SYNC=" << setup.sync;
  }
  if (soaking()) std::cout << "note: " << scenario << ' ' << mode << ": " << coverage << '\n';
}

std::string name_of_scenario(const testing::TestParamInfo<Order::ParamType>& info) {
  return std::get<0>(info.param) + "_" + std::get<1>(info.param);
}

INSTANTIATE_TEST_SUITE_P(, Order,
                         testing::Combine(testing::Values("tickets", "loose_tickets", "small_array",
                                                          "dense_array", "volatile_queue", "persistent_queue",
                                                          "names", "lock_free_stack", "openmp"),
                                          testing::ValuesIn(tracked_modes())),
                         name_of_scenario);

// Commits in lanes share no order but that of the clock.
TEST(Lanes, SurvivePowerCuts) {
  const size_t wanted = soaking() ? share_of_soak(20'000) : 300;
  Coverage coverage;
  const auto is_covered = [&] {
    return coverage.with_lanes >= wanted && std::min(coverage.in_recovery, coverage.in_truncation) > 0;
  };
  for (uint64_t seed = first_seed("lanes"); !is_covered(); ++seed) {
    nvtest::Setup setup{"tracked_default", seed % 2 == 0 ? "unlock" : "background", true, false};
    setup.scenario = "short_regions";
    setup.recovery_odds = 4;
    ASSERT_EQ(Campaign(setup, seed, coverage).run(1, 60), "") << "campaign " << seed;
    ASSERT_LT(coverage.cuts, 20 * wanted) << "the programs never reach some of the cases";
  }
  if (soaking()) std::cout << "note: lanes: " << coverage << '\n';
}

// These stop all threads for each commit, so they too must keep what is handed over by atomics.
INSTANTIATE_TEST_SUITE_P(Group, Order,
                         testing::Combine(testing::Values("tickets", "lock_free_stack"),
                                          testing::Values("shared")),
                         name_of_scenario);

}  // namespace
}  // namespace nvtest

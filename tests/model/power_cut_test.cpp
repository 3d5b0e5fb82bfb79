// No power cut breaks a promise; and one does as soon as any kind of flush or sync is left out.
#include <gtest/gtest.h>

#include "model/campaign.h"
#include "model/seeds.h"
#include "support/page_modes.h"

namespace nvtest {
namespace {

using nv::store::Event;
using nv::store::EventKind;
using nv::store::FileId;

class PowerCuts : public testing::TestWithParam<CommitSetting> {};

TEST_P(PowerCuts, BreakNoPromise) {
  const auto [mode, sync, medium] = GetParam();
  const bool is_tracked = policy_of(mode) == "tracked";
  nvtest::Setup setup{mode, sync, medium == "pmem"};
  setup.recovery_odds = is_tracked ? 8 : 1;
  // In a soak, the eight configurations of private and shared pages make 100,000. Tracked pages have most of
  // theirs in order_test.cpp.
  const size_t wanted = soaking() ? share_of_soak(is_tracked ? 2'000 : 12'500) : 250;
  Coverage coverage;
  const auto is_covered = [&] {
    return coverage.cuts >= wanted && std::min({coverage.in_recovery, coverage.in_truncation,
                                                coverage.in_growth, coverage.after_failure}) > 0;
  };
  const uint64_t first = first_seed(mode + sync + medium);
  for (uint64_t seed = first; !is_covered(); ++seed) {
    ASSERT_EQ(Campaign(setup, seed, coverage).run(3, 30), "") << "campaign " << seed;
    ASSERT_LT(coverage.cuts, 20 * std::max<size_t>(wanted, 250))
        << "the programs never reach some of the cases";
  }
  if (soaking()) std::cout << "note: " << mode << ' ' << sync << ' ' << medium << ": " << coverage << '\n';
}

std::string name_of_configuration(const testing::TestParamInfo<PowerCuts::ParamType>& info) {
  const auto& [mode, sync, medium] = info.param;
  return mode + "_" + sync + "_" + medium;
}

INSTANTIATE_TEST_SUITE_P(, PowerCuts,
                         testing::Combine(testing::Values("private", "shared"),
                                          testing::Values("background", "unlock"),
                                          testing::Values("file", "pmem")),
                         name_of_configuration);
INSTANTIATE_TEST_SUITE_P(Tracked, PowerCuts, testing::ValuesIn(tracked_configurations(0)),
                         name_of_configuration);

class ReplicaPowerCuts : public PowerCuts {};

TEST_P(ReplicaPowerCuts, BreakNoPromiseOnEitherMirror) {
  nvtest::Setup setup{std::get<0>(GetParam()), std::get<1>(GetParam()), std::get<2>(GetParam()) == "pmem"};
  setup.with_replica = true;
  Coverage coverage;
  for (uint64_t seed = first_seed(setup.mode + setup.sync); coverage.cuts < (soaking() ? 2'500 : 1); ++seed) {
    ASSERT_EQ(
        soaking() ? Campaign(setup, seed, coverage).run(3, 15) : Campaign(setup, seed, coverage).run(2, 6),
        "")
        << "campaign " << seed;
  }
  if (!soaking()) return;
  std::cout << "note: " << testing::PrintToString(GetParam()) << " with a replica: " << coverage.cuts
            << " cuts, " << coverage.in_recovery << " in recovery, " << coverage.with_a_mirror_lost
            << " with a mirror lost, " << coverage.with_a_mirror_out << " with one out\n";
}

const PowerCuts::ParamType kWithReplica[] = {{"private", "background", "file"},
                                             {"tracked", "unlock", "file"},
                                             {"private", "unlock", "pmem"},
                                             {"shared", "background", "file"}};

INSTANTIATE_TEST_SUITE_P(, ReplicaPowerCuts,
                         testing::ValuesIn(kWithReplica, kWithReplica + (soaking() ? 4 : 2)));

TEST(ReplicaPowerCutsWithout, SyncingItsLogBreakOne) {
  const auto misses = [](const Event& event) {
    return event.mirror == 1 && event.kind == EventKind::kSync && event.file == FileId::kLog;
  };
  Coverage coverage;
  for (uint64_t seed = first_seed();
       Campaign({"private", "background", false, false, misses, true}, seed, coverage).run(1, 20).empty();
       ++seed)
    ASSERT_LT(coverage.cuts, 20'000U);
}

struct Omission {
  const char* name;
  EventKind kind;
  FileId file;
};

class PowerCutsWithout : public testing::TestWithParam<Omission> {};

TEST_P(PowerCutsWithout, BreakOne) {
  const Omission omission = GetParam();
  const bool is_held = omission.file == FileId::kPending1;
  const nvtest::Setup setup{
      "private", "background", omission.kind != EventKind::kSync, false, [&](const Event& event) {
        return event.kind == omission.kind &&
               (event.file == omission.file || (is_held && event.file == FileId::kPending0));
      }};
  Coverage coverage;
  for (uint64_t seed = first_seed(); Campaign(setup, seed, coverage).run(1, 20).empty(); ++seed)
    ASSERT_LT(coverage.cuts, 20'000U);
}

constexpr Omission kOmissions[] = {
    {"flushes", EventKind::kFlush, FileId::kLog},
    {"fences", EventKind::kFence, FileId::kLog},
    {"syncing_the_log", EventKind::kSync, FileId::kLog},
    {"syncing_the_superblock", EventKind::kSync, FileId::kSuperblock},
    {"syncing_the_first_superblock", EventKind::kSync, FileId::kNewSuperblock},
    {"syncing_held_records", EventKind::kSync, FileId::kPending1},
    {"syncing_the_spans", EventKind::kSync, FileId::kSpans},
    {"syncing_their_checksums", EventKind::kSync, FileId::kSpanSums},
    {"syncing_the_names", EventKind::kSync, FileId::kNames},
    {"syncing_the_heap", EventKind::kSync, FileId::kHeap},
    {"syncing_its_checksums", EventKind::kSync, FileId::kHeapSums},
    {"syncing_the_directory", EventKind::kSync, FileId::kDirectory},
    {"syncing_its_parent", EventKind::kSync, FileId::kParent},
};

INSTANTIATE_TEST_SUITE_P(, PowerCutsWithout, testing::ValuesIn(kOmissions),
                         [](const auto& info) { return info.param.name; });

}  // namespace
}  // namespace nvtest

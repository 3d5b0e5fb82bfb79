// No power cut breaks a promise; and one does as soon as any kind of flush or sync is left out.
//
// The seeds are fixed, and NVTEST_SEED chooses others. How the threads interleave is not.
#include <gtest/gtest.h>

#include "model/campaign.h"
#include "support/mode.h"

namespace nvtest {
namespace {

using nv::store::Event;
using nv::store::EventKind;
using nv::store::FileId;

uint64_t first_seed() {
  const char* chosen = std::getenv("NVTEST_SEED");
  return chosen != nullptr ? std::stoull(chosen) << 32 : 0;
}

class PowerCuts : public testing::TestWithParam<std::tuple<std::string, std::string, std::string>> {};

TEST_P(PowerCuts, BreakNoPromise) {
  const auto [pages, sync, medium] = GetParam();
  // Eight configurations make 100,000 in a soak.
  const size_t wanted = soaking() ? 12'500 : 250;
  Coverage coverage;
  const auto is_covered = [&] {
    return coverage.cuts >= wanted && std::min({coverage.in_recovery, coverage.in_truncation,
                                                coverage.in_growth, coverage.after_failure}) > 0;
  };
  const uint64_t salt = std::hash<std::string>()(pages + sync + medium) % 1'000'000;
  for (uint64_t seed = first_seed() + salt; !is_covered(); ++seed) {
    ASSERT_EQ(Campaign({pages, sync, medium == "pmem"}, seed, coverage).run(3, 30), "")
        << "campaign " << seed;
    ASSERT_LT(coverage.cuts, 20 * wanted) << "the programs never reach some of the cases";
  }
  if (!soaking()) return;
  std::cout << "note: " << pages << ' ' << sync << ' ' << medium << ": " << coverage.cuts << " cuts, "
            << coverage.in_recovery << " in recovery, " << coverage.after_failure
            << " in runs with a failure; of a quarter, " << coverage.in_truncation << " in truncation, "
            << coverage.in_growth << " in growth, " << coverage.with_held_records << " with held records\n";
}

INSTANTIATE_TEST_SUITE_P(, PowerCuts,
                         testing::Combine(testing::Values("private", "shared"),
                                          testing::Values("background", "unlock"),
                                          testing::Values("file", "pmem")),
                         [](const auto& info) {
                           return std::get<0>(info.param) + "_" + std::get<1>(info.param) + "_" +
                                  std::get<2>(info.param);
                         });

class ReplicaPowerCuts : public PowerCuts {};

TEST_P(ReplicaPowerCuts, BreakNoPromiseOnEitherMirror) {
  nvtest::Setup setup{std::get<0>(GetParam()), std::get<1>(GetParam()), std::get<2>(GetParam()) == "pmem"};
  setup.with_replica = true;
  Coverage coverage;
  const uint64_t salt = std::hash<std::string>()(setup.pages + setup.sync) % 1'000'000;
  for (uint64_t seed = first_seed() + salt; coverage.cuts < (soaking() ? 2'500 : 1); ++seed) {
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

const PowerCuts::ParamType kWithReplica[] = {
    {"private", "background", "file"}, {"private", "unlock", "pmem"}, {"shared", "background", "file"}};

INSTANTIATE_TEST_SUITE_P(, ReplicaPowerCuts,
                         testing::ValuesIn(kWithReplica, kWithReplica + (soaking() ? 3 : 1)));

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

// After any power cut, the same command finishes a job as if nothing had happened; and it does not as soon as
// any kind of sync is left out.
//
// The seeds are fixed, and NVTEST_SEED chooses others. When the commits fall is not, so a failure tells all
// that led to it.
#include <gtest/gtest.h>

#include "resume/power_cuts/job_campaign.h"
#include "support/mode.h"

namespace nvtest {
namespace {

using nv::store::FileId;
using Origin = SimulatedTree::Origin;

uint64_t first_job_seed() {
  const char* chosen = std::getenv("NVTEST_SEED");
  return chosen != nullptr ? std::stoull(chosen) << 32 : 0;
}

template <class Parameter>
class RecordedJobs : public testing::TestWithParam<Parameter> {
  void SetUp() override {
    if (!can_record_jobs()) GTEST_SKIP() << "mounting or tracing is denied here";
  }
};

using JobRecorder = RecordedJobs<std::string>;

TEST_F(JobRecorder, FailsAtAChangeThatItCannotModel) {
  EXPECT_TRUE(record_script("echo text | dd status=none of=file").ok());
  const Result result = record_script("echo text | dd status=none of=file oflag=dsync");
  EXPECT_FALSE(result.ok());
  EXPECT_NE(result.err.find("cannot be modelled"), std::string::npos) << result;
}

using JobPowerCuts = RecordedJobs<std::string>;

TEST_P(JobPowerCuts, ChangeNoResult) {
  // Three programs make more than 3,000 in a soak.
  const size_t wanted = soaking() ? 1'010 : 40;
  JobCoverage coverage;
  const auto is_covered = [&] {
    return coverage.cuts >= wanted && coverage.resumed > coverage.cuts / 2 &&
           std::min({coverage.in_recovery, coverage.after_cut, coverage.after_kill, coverage.after_stop,
                     coverage.at_stop, coverage.at_end}) > 0;
  };
  for (uint64_t seed = first_job_seed(); !is_covered(); ++seed) {
    const std::string fault = JobCampaign(GetParam(), seed, coverage).run(soaking() ? 10 : 5);
    ASSERT_TRUE(fault.empty()) << "campaign " << seed << ": " << fault;
    ASSERT_LT(coverage.cuts, wanted + 2'000) << "few cuts follow a commit, or some kind is never made";
  }
  if (!soaking()) return;
  std::cout << "note: the job " << GetParam() << ": " << coverage.cuts << " cuts, " << coverage.resumed
            << " had to resume, " << coverage.in_recovery << " in recovery; " << coverage.after_cut
            << " in runs after a cut, " << coverage.after_kill << " after a kill, " << coverage.after_stop
            << " after a stop; " << coverage.at_stop << " at a stop, " << coverage.at_end << " at the end\n";
}

INSTANTIATE_TEST_SUITE_P(, JobPowerCuts, testing::Values("writing", "naming", "writing_threads"),
                         [](const auto& info) { return info.param; });

using KeepingJobPowerCuts = RecordedJobs<std::string>;

TEST_F(KeepingJobPowerCuts, ChangeNoResultEvenInGoingBack) {
  constexpr const char* kPrograms[] = {"naming", "writing", "writing_threads"};
  const size_t wanted = soaking() ? 600 : 6;
  JobCoverage coverage;
  const auto misses_none = [](const Origin&) { return false; };
  for (uint64_t seed = first_job_seed(); coverage.going_back < wanted; ++seed) {
    const std::string fault =
        JobCampaign(kPrograms[seed % 3], seed, coverage, misses_none, true).run(soaking() ? 10 : 3);
    ASSERT_TRUE(fault.empty()) << "campaign " << seed << ": " << fault;
    ASSERT_LT(coverage.cuts, 20 * wanted + 2'000) << "few cuts fall in going back";
  }
  if (soaking())
    std::cout << "note: jobs that keep commits: " << coverage.cuts << " cuts, " << coverage.going_back
              << " in going back\n";
}

bool is_in_store(const Origin& file) {
  return (file.path.string() + "/").starts_with(kJobStore.string() + "/");
}

// Whatever the store's own format has no name for.
bool is_for_undoing(const Origin& file) {
  const auto is_called = [&](const char* name) { return file.path == kJobStore / name; };
  return is_in_store(file) && file.path != kJobStore &&
         std::ranges::none_of(nv::store::kFileNames, is_called);
}

bool is_the_jobs(const Origin& file) { return file.path.string().starts_with("job"); }

struct MissedSyncs {
  const char* name;
  const char* program;
  bool (*are_of)(const Origin& file);
};

using JobPowerCutsWithout = RecordedJobs<MissedSyncs>;

TEST_P(JobPowerCutsWithout, ChangeOne) {
  JobCoverage coverage;
  for (uint64_t seed = first_job_seed();
       JobCampaign(GetParam().program, seed, coverage, GetParam().are_of).run(10).empty(); ++seed)
    ASSERT_LT(coverage.cuts, 2'000U);
}

constexpr MissedSyncs kMissedSyncs[] = {
    {"syncing_the_undo_log", "naming",
     [](const Origin& file) { return is_for_undoing(file) && !file.is_directory; }},
    {"syncing_its_directory", "naming",
     [](const Origin& file) { return is_for_undoing(file) && file.is_directory; }},
    {"syncing_the_jobs_files", "writing",
     [](const Origin& file) { return is_the_jobs(file) && !file.is_directory; }},
    {"syncing_their_directories", "naming",
     [](const Origin& file) { return is_the_jobs(file) && file.is_directory; }},
    {"syncing_the_output", "writing", [](const Origin& file) { return file.path == "output/out"; }},
    {"syncing_the_outputs_directory", "writing", [](const Origin& file) { return file.path == "output"; }},
    {"syncing_the_stores_log", "writing",
     [](const Origin& file) { return file.path == kJobStore / name_of(FileId::kLog); }},
    {"syncing_the_jobs_pages", "writing",
     [](const Origin& file) { return file.path == kJobStore / name_of(FileId::kBulk); }},
    {"syncing_the_stores_directory", "writing", [](const Origin& file) { return file.path == kJobStore; }},
    {"syncing_its_parent", "writing",
     [](const Origin& file) { return file.path == kJobStore.parent_path(); }},
};

INSTANTIATE_TEST_SUITE_P(, JobPowerCutsWithout, testing::ValuesIn(kMissedSyncs),
                         [](const auto& info) { return info.param.name; });

}  // namespace
}  // namespace nvtest

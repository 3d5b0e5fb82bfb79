// Runs one job, kills or stops it now and then, cuts the power in each run and in its recoveries, and judges
// what the same command makes of every cut.
#pragma once

#include "resume/power_cuts/promises.h"
#include "resume/power_cuts/simulated_tree.h"

namespace nvtest {

// How many cuts fell where, and what came of them.
struct JobCoverage {
  size_t cuts = 0;
  size_t in_recovery = 0;  // In a resumed run, before its first step.
  size_t after_cut = 0;    // In a run that followed a cut, a kill or a stop.
  size_t after_kill = 0;
  size_t after_stop = 0;
  size_t at_stop = 0;     // Once a run had exited with 75.
  size_t at_end = 0;      // After the job's last step.
  size_t going_back = 0;  // In a run with --from, before its first step.
  size_t resumed = 0;     // The next run was not allowed to start from the first step.
};

class JobCampaign {
 public:
  // The medium misses the syncs of the chosen files, as if the library had left them out.
  JobCampaign(
      const std::string& program, uint64_t seed, JobCoverage& coverage,
      SimulatedTree::Choice misses_syncs = [](const SimulatedTree::Origin&) { return false; },
      bool keeps_commits = false);

  // Returns what went wrong, if anything did. Throws if a run could not be recorded faithfully.
  std::string run(size_t cuts_in_each_run);

 private:
  enum class Cause : uint8_t { kStart, kCut, kKill, kStop };
  struct State {
    SimulatedTree tree;
    Promises promises;
    Cause cause;   // Of the next run.
    size_t depth;  // The cuts that led here.
    std::string story;
    bool goes_back = false;  // The next run does.
  };

  Interruption choose_interruption(Cause cause);
  uint64_t choose_commit(State& state);
  std::vector<size_t> choose_cuts(const Operations& operations, Cause cause, size_t count);
  State replayed(State state, const RecordedRun& run) const;
  std::string explore(State state, size_t cuts);
  std::string cut_run(State state, const RecordedRun& run, size_t cuts);
  std::string cut_power(State state);
  std::string let_another_append(State state);
  std::string judge(const Promises& promises, const Listing& before, const RecordedRun& run) const;
  void count(const State& state, const RecordedRun& run, size_t cut);

  nv::cli::Random random_;
  JobPlan plan_;
  JobSite site_;
  JobCoverage& coverage_;
  SimulatedTree::Choice misses_syncs_;
};

}  // namespace nvtest

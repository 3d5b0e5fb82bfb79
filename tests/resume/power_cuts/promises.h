// What a job's runs have promised so far, as their operations show it.
#pragma once

#include "resume/power_cuts/job_site.h"

namespace nvtest {

// The first step that a run announced, or kNoStep if it had none left.
inline constexpr uint64_t kNoStep = UINT64_MAX;
uint64_t first_step_of(const Operations& operations);

// Whether it is the sync that ends a commit, or another of the store's log.
bool syncs_the_log(const Operation& operation);

class Promises {
 public:
  void begin_run();
  void observe(const Operation& operation);
  void end_run(const Result& result);
  // The next run is told to go back to an earlier commit.
  void give_up_steps() { earliest_step_ = 1; }

  // A run that goes on with the job must not begin before this step.
  uint64_t earliest_step() const { return earliest_step_; }
  // The finished job's store is being removed, so the next run may take it for a new job.
  bool may_be_forgotten() const { return may_be_forgotten_; }
  // A run has exited with 0.
  bool is_finished() const { return is_finished_; }

 private:
  uint64_t earliest_step_ = 1;
  bool has_begun_ = false;
  bool may_be_forgotten_ = false;
  bool is_finished_ = false;
  // Both are of this run, and 0 for none.
  uint64_t announced_step_ = 0;
  uint64_t logged_step_ = 0;
};

}  // namespace nvtest

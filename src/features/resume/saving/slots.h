// Which slots of `job.pages` are free.
#pragma once

#include "features/resume/stored/job_map.h"

namespace nv::resume {

class Slots {
 public:
  // For a slot that a commit has. Returns false if it was taken already.
  bool claim(Slot slot);
  // Successive calls give runs where they can. `wanted` is how many pages the job has.
  Slot take(size_t wanted);
  // For one that no commit has.
  void free(Slot slot);

  // The next commit no longer has the slot, but earlier ones do.
  void retire(Slot slot) { retired_.push_back({slot, kNextEpoch}); }
  // That commit has been made, with this number.
  void end_epoch(uint64_t epoch);
  // For the slots of the commits that earlier runs have kept, the latest commit's first.
  void hold_for(Slot slot, uint64_t epoch) {
    if (claim(slot)) retired_.push_back({slot, epoch + 1});
  }
  // No commit before this one is needed any more.
  void release_before(uint64_t epoch);

  size_t taken() const { return taken_; }
  // No slot from here on is taken.
  size_t end() const { return end_; }
  // Calls visit(first, count) for each run of free slots before end().
  template <class Visit>
  void for_each_free_run(Visit visit) const {
    for (size_t first = find(false, 0), end = 0; first < end_; first = find(false, end))
      visit(first, (end = find(true, first)) - first);
  }

 private:
  static constexpr uint64_t kNextEpoch = UINT64_MAX;

  struct Retired {
    Slot slot;
    uint64_t epoch;  // Of the first commit without it.
  };

  // Returns end() if there is none.
  size_t find(bool is_taken, size_t from) const;

  os::ScopedArray<uint64_t> bits_;
  os::ScopedArray<Retired> retired_;
  size_t taken_ = 0;
  size_t end_ = 0;
  size_t cursor_ = 0;
};

}  // namespace nv::resume

// The trace that the simulated medium wrote.
#pragma once

#include <filesystem>
#include <vector>

#include "store/simulated_medium.h"

namespace nv::cli {

// Makes the directory, and an empty trace in it.
void start_trace(const std::filesystem::path& simulation, const store::Faults& faults);

class Trace {
 public:
  // Reads up to the first event that a kill cut short. Throws if there is no trace.
  explicit Trace(const std::filesystem::path& simulation);

  size_t size() const { return events_.size(); }
  const store::Event& operator[](size_t index) const { return *events_[index]; }
  // The size that the trace's file had before that event, which may be one past the last.
  size_t offset_of(size_t index) const;

  // The event before which the power fails, or size(). Appends to the log are by far the most common events,
  // so the others get as large a share.
  size_t choose_cut(uint64_t seed) const;

 private:
  std::vector<uint64_t> words_;
  std::vector<const store::Event*> events_;
  std::vector<size_t> rare_;
};

}  // namespace nv::cli

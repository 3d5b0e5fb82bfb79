// What the runtime counts, for NVTHREADS_STATS.
#pragma once

#include <array>
#include <atomic>
#include <cstdint>
#include <string_view>

namespace nv::config {

enum class Counter : uint8_t {
  kThreads,
  kRegions,
  kCommits,
  kFaults,
  kLogBytes,
  kRaces,
  kTruncations,
  kSyncs,
  kTraps,
  kPatchedSites,
  kLogPages,
  kLogNs,
  kFlusherNs,
  kMoves,
  kRepairs,
  kResumes,
  kPatchedStores,
  kOpenedPages,
};

constexpr std::string_view kCounterNames[] = {
    "threads",     "regions", "commits", "faults",        "log_bytes",      "races",
    "truncations", "syncs",   "traps",   "patched_sites", "log_pages",      "log_ns",
    "keeper_ns",   "moves",   "repairs", "resumes",       "patched_stores", "opened_pages"};

// Has one writer at a time, so that counting needs no locked instruction.
class Counters {
 public:
  [[gnu::always_inline]] void add(Counter counter, uint64_t amount = 1) {
    auto& value = values_[static_cast<size_t>(counter)];
    value.store(value.load(std::memory_order_relaxed) + amount, std::memory_order_relaxed);
  }
  void add(const Counters& other) {
    for (size_t i = 0; i < values_.size(); ++i) add(static_cast<Counter>(i), other.values_[i]);
  }
  uint64_t operator[](Counter counter) const { return values_[static_cast<size_t>(counter)]; }
  void clear() {
    for (auto& value : values_) value = 0;
  }

 private:
  std::array<std::atomic<uint64_t>, std::size(kCounterNames)> values_{};
};

}  // namespace nv::config

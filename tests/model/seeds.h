// The seeds are fixed, and NVTEST_SEED chooses others. How the threads interleave is not.
#pragma once

#include <cstdint>
#include <cstdlib>
#include <string>

namespace nvtest {

inline uint64_t first_seed() {
  const char* chosen = std::getenv("NVTEST_SEED");
  return chosen != nullptr ? std::stoull(chosen) << 32 : 0;
}

// Tests that give different names get different programs.
inline uint64_t first_seed(const std::string& name) {
  return first_seed() + std::hash<std::string>()(name) % 1'000'000;
}

}  // namespace nvtest

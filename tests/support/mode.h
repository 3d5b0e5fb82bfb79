// How this run of the suite was asked to behave.
#pragma once

#include <cstddef>
#include <cstdlib>
#include <string_view>

namespace nvtest {

inline bool is_switched_on(const char* variable) {
  const char* value = std::getenv(variable);
  return value != nullptr && std::string_view(value) == "1";
}

// NVTEST_SOAK=1: run at full length.
inline bool soaking() { return is_switched_on("NVTEST_SOAK"); }

// NVTEST_SOAK_PERCENT=N: make only that share of a soak's kills and power cuts of stores.
inline size_t share_of_soak(size_t count) {
  const char* percent = std::getenv("NVTEST_SOAK_PERCENT");
  return percent != nullptr ? (count * std::strtoul(percent, nullptr, 10) + 99) / 100 : count;
}

// NVTEST_CONFINED=1: start every program as an ordinary user, under the Docker-like filter.
inline bool confined() { return is_switched_on("NVTEST_CONFINED"); }

}  // namespace nvtest

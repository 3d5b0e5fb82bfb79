// How this run of the suite was asked to behave.
#pragma once

#include <cstdlib>
#include <string_view>

namespace nvtest {

inline bool is_switched_on(const char* variable) {
  const char* value = std::getenv(variable);
  return value != nullptr && std::string_view(value) == "1";
}

// NVTEST_SOAK=1: run at full length.
inline bool soaking() { return is_switched_on("NVTEST_SOAK"); }

// NVTEST_CONFINED=1: start every program as an ordinary user, under the Docker-like filter.
inline bool confined() { return is_switched_on("NVTEST_CONFINED"); }

}  // namespace nvtest

// A mode is a page policy, and for tracked pages also the path that their stores take.
#pragma once

#include <map>
#include <string>
#include <tuple>
#include <vector>

#include "support/mode.h"

namespace nvtest {

inline std::string policy_of(const std::string& mode) { return mode.substr(0, mode.find('_')); }

inline std::map<std::string, std::string> settings_of(const std::string& mode) {
  std::map<std::string, std::string> settings{{"NVTHREADS_PAGES", policy_of(mode)}};
  if (mode == "tracked_unpatched") settings["NVTHREADS_PATCH"] = "0";
  if (mode == "tracked_bytes") settings["NVTHREADS_STORES"] = "bytes";
  if (mode == "tracked_pages") settings["NVTHREADS_STORES"] = "pages";
  return settings;
}

inline std::vector<std::string> tracked_modes() {
  return {"tracked_default", "tracked_unpatched", "tracked_bytes", "tracked_pages"};
}

// The mode, the SYNC setting and the medium.
using CommitSetting = std::tuple<std::string, std::string, std::string>;

// Each mode of tracked pages with one pair of SYNC setting and medium, and in a soak with the opposite pair
// too. So a program meets every pair, and programs that take different turns meet them in different modes.
inline std::vector<CommitSetting> tracked_configurations(size_t turn) {
  std::vector<CommitSetting> configurations;
  for (const std::string& mode : tracked_modes()) {
    for (size_t flipped = 0; flipped < (soaking() ? 2 : 1); ++flipped) {
      configurations.emplace_back(mode, (turn + flipped) % 2 == 0 ? "background" : "unlock",
                                  (turn / 2 + flipped) % 2 == 0 ? "file" : "pmem");
    }
    ++turn;
  }
  return configurations;
}

}  // namespace nvtest

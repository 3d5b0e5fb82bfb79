// Runs scenario.c, which explains the steps.
#pragma once

#include <sstream>

#include "support/store_fixture.h"

namespace nvtest {

class ScenarioFixture : public StoreFixture {
 protected:
  // Plays `script`, whose steps are separated by "; ", on a new store.
  Result play(const std::string& script) {
    remove_tree(store_);
    Command command = program({"regions/scenario", spacing_}).env(settings_);
    std::istringstream steps(script);
    for (std::string step; std::getline(steps >> std::ws, step, ';');) command.arg(step);
    return command.run();
  }

  // The letters of the variables that the next run finds new.
  std::string survivors() {
    return output_of(program({"regions/scenario", spacing_, "show"}).env(settings_));
  }

  std::string after_crash_with(const std::string& pages, const std::string& script) {
    settings_["NVTHREADS_PAGES"] = pages;
    EXPECT_TRUE(was_killed(play(script + "; crash"))) << pages << ": " << script;
    return survivors();
  }

  // For a script that has the same outcome under both policies that log each release.
  std::string after_crash(const std::string& script) {
    std::string tracked = after_crash_with("tracked", script);
    EXPECT_EQ(after_crash_with("private", script), tracked) << script;
    return tracked;
  }

  std::string spacing_ = "64";
  std::map<std::string, std::string> settings_;
};

}  // namespace nvtest

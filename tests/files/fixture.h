// What the tests of NVTHREADS_FILES share.
#pragma once

#include <gmock/gmock.h>

#include <csignal>

#include "support/command.h"
#include "support/outcomes.h"
#include "support/paths.h"

namespace nvtest {

// The programs' file is "data", and their store is "store".
class MappedFixture : public testing::Test {
 protected:
  Command native(const std::string& program, Arguments arguments) const {
    arguments.insert(arguments.begin(), program_path("files/" + program));
    return {dir_, arguments};
  }
  Command kept(const std::string& program, const Arguments& arguments) const {
    return native(program, arguments).preload().env("NVTHREADS_FILES", "data*").env(settings_);
  }
  Result tool(Arguments arguments) const {
    arguments.insert(arguments.begin(), command_path());
    return Command(dir_, arguments).run();
  }

  // Removing a scattered store from a disk takes longer than most of these tests.
  const TempDir dir_{"/dev/shm"};
  std::map<std::string, std::string> settings_{{"NVTHREADS_STORE", "store"}};
};

class MappedPolicyFixture : public MappedFixture, public testing::WithParamInterface<const char*> {
 protected:
  MappedPolicyFixture() { settings_["NVTHREADS_PAGES"] = GetParam(); }
};

inline const auto kMappedPolicies = testing::Values("shared", "private", "tracked");
inline std::string name_of_mapped_policy(const testing::TestParamInfo<const char*>& info) {
  return info.param;
}

}  // namespace nvtest

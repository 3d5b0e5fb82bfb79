// Runs the cases of the programs that use spaces and pools.
#pragma once

#include "support/store_fixture.h"

namespace nvtest {

class Spaces : public StoreFixture {
 protected:
  // `memory` is a page policy, or "none" for no store.
  Command program_with(const std::string& memory, const Arguments& arguments) const {
    return program(arguments).env(memory == "none" ? "NVTHREADS_PERSIST" : "NVTHREADS_PAGES", memory);
  }
};

struct SpaceCase {
  std::string program;  // Below this folder.
  std::string name;
  bool crashes_first;
  Arguments memories = {"tracked", "private", "shared", "none"};
};

inline void PrintTo(const SpaceCase& each, std::ostream* out) {
  *out << each.name;
}  // NOLINT(*-identifier-naming)

class SpaceCases : public Spaces, public testing::WithParamInterface<SpaceCase> {};

inline std::string name_of_space_case(const testing::TestParamInfo<SpaceCase>& test) {
  return std::filesystem::path(test.param.program).filename().string() + "_" + test.param.name;
}

}  // namespace nvtest

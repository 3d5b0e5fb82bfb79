// The medium must be as harsh as it says, and no harsher.
#include "resume/power_cuts/simulated_names.h"

#include <gmock/gmock.h>

#include <set>

namespace nvtest {
namespace {

using testing::UnorderedElementsAre;

class NamesAfterACut : public testing::Test {
 protected:
  using Name = SimulatedNames::Name;
  static constexpr SimulatedNames::Node kTop = 0;
  static constexpr SimulatedNames::Node kFolder = 1;

  NamesAfterACut() {
    names_.change({}, Name{kTop, "old"}, 2, "");
    names_.sync(kTop);
  }

  // Each is a list of the names that are left, with their nodes.
  std::set<std::string> outcomes() const {
    std::set<std::string> found;
    nv::cli::Random random(1);
    for (int cut = 0; cut < 500; ++cut) {
      SimulatedNames after = names_;
      after.cut_power(random);
      std::string list;
      for (const auto& [name, node] : after.table()) list += name.entry + std::to_string(node);
      found.insert(list);
    }
    return found;
  }

  SimulatedNames names_;
};

TEST_F(NamesAfterACut, StayOrVanishInAnyOrder) {
  names_.change({}, Name{kTop, "a"}, 3, "");
  names_.change(Name{kTop, "old"}, {}, 2, "");
  EXPECT_THAT(outcomes(), UnorderedElementsAre("old2", "a3old2", "a3", ""));
  names_.sync(kTop);
  EXPECT_THAT(outcomes(), UnorderedElementsAre("a3"));
}

TEST_F(NamesAfterACut, LoseNoFileToARename) {
  names_.change(Name{kTop, "old"}, Name{kTop, "a"}, 2, "");
  names_.change({}, Name{kTop, "old"}, 3, "");
  EXPECT_THAT(outcomes(), UnorderedElementsAre("old2", "a2", "a2old3"));
}

TEST_F(NamesAfterACut, MayLackADirectoryThatWasItselfSynced) {
  names_.change({}, Name{kTop, "folder"}, kFolder, "");
  names_.change({}, Name{kFolder, "a"}, 3, "");
  names_.sync(kFolder);
  EXPECT_THAT(outcomes(), UnorderedElementsAre("old2a3", "folder1old2a3"));
}

TEST_F(NamesAfterACut, HaveTheDirectoryThatAFileHasMovedTo) {
  names_.change({}, Name{kTop, "folder"}, kFolder, "");
  names_.change(Name{kTop, "old"}, Name{kFolder, "a"}, 2, "");
  EXPECT_THAT(outcomes(), UnorderedElementsAre("old2", "folder1old2", "folder1a2"));
}

}  // namespace
}  // namespace nvtest

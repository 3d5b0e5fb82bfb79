// Runs the programs that are made of stray.h.
#pragma once

#include "support/store_fixture.h"

namespace nvtest {

struct Stray {
  Arguments arguments;
  std::string report;  // A regular expression.
  bool with_shared_pages_too = true;
};

inline void PrintTo(const Stray& stray, std::ostream* out) {
  *out << stray.report;
}  // NOLINT(*-identifier-naming)

class Checks : public StoreFixture {
 protected:
  Command stray(const char* pages, Arguments arguments) const {
    arguments.insert(arguments.begin(), arguments[0] == "heap" ? "heap/stray" : "spaces/stray");
    return program(arguments).env("NVTHREADS_PAGES", pages);
  }

  void expect_good_state(const Command& command) const {
    EXPECT_TRUE(ran_quietly(tool({"check", store_}).run()));
    EXPECT_TRUE(ran_quietly(command.run()));
    std::filesystem::remove_all(store_);
  }

  void expect_no_report(const Arguments& places) const {
    for (const char* pages : {"tracked", "private", "shared"}) {
      for (const std::string& where : places) {
        EXPECT_TRUE(ran_quietly(stray(pages, {where, "no_bug", "100"}).run())) << pages << " " << where;
        EXPECT_TRUE(ran_quietly(tool({"check", store_}).run()));
      }
    }
  }

  // The bug is committed with the checks off, after correct use with them on.
  void expect_the_command_to_mend(const char* where, const char* bug) const {
    ASSERT_TRUE(ran_quietly(stray("shared", {where, "no_bug", "100"}).run()));
    ASSERT_TRUE(ran_quietly(stray("private", {where, bug, "100"}).env("NVTHREADS_CHECKS", "0").run()));
    EXPECT_THAT(tool({"check", store_}).run().out, HasSubstr("a write has overrun an object, at byte "));
    EXPECT_TRUE(tool({"check", "--repair", store_}).run().ok());
    EXPECT_TRUE(ran_quietly(tool({"check", store_}).run()));
    EXPECT_TRUE(ran_quietly(stray("shared", {where, "no_bug", "100"}).run()));
  }
};

class Strays : public Checks, public testing::WithParamInterface<Stray> {};

inline std::string name_of_stray(const testing::TestParamInfo<Stray>& test) {
  return test.param.arguments[0] + "_" + test.param.arguments[1] + "_" + test.param.arguments[2];
}

}  // namespace nvtest

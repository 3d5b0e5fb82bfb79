// nvthreads crashtest.
#include "support/store_fixture.h"

namespace nvtest {
namespace {

using testing::AllOf;
using testing::ContainsRegex;

class Crashtest : public StoreFixture {
 protected:
  Command crashtest(Arguments flags, const Arguments& program,
                    const std::string& checker = program_path("cli/promiser") + " check") const {
    flags.insert(flags.begin(), {"crashtest", "--check", checker});
    flags.emplace_back("--");
    flags.insert(flags.end(), program.begin(), program.end());
    return tool(flags);
  }

  static Arguments promiser(const char* manner) { return {program_path("cli/promiser"), manner}; }
};

TEST_F(Crashtest, PassesARightProgramAndLeavesNothingBehind) {
  for (const char* pages : {"tracked", "private", "shared"}) {
    const Result result =
        crashtest({"--cuts", "30", "--seed", "5", "--pages", pages}, promiser("right")).run();
    EXPECT_TRUE(result.ok()) << result;
    EXPECT_EQ(result.out, "Passed 30 power cuts (seed 5)\n");
    EXPECT_THAT(result.err, ContainsRegex("\\[#{40}\\] 30/30"));
  }
  for (const auto& entry : std::filesystem::recursive_directory_iterator(dir_.path()))
    EXPECT_FALSE(entry.is_regular_file()) << entry;
}

TEST_F(Crashtest, FindsAMissingSyncWhichNoKillCould) {
  const Result result = crashtest({}, promiser("boastful")).run();
  EXPECT_EQ(result.exit_code, 1);
  EXPECT_THAT(result.out, AllOf(HasSubstr("claimed\nFAILED"), ContainsRegex("--seed [0-9]+\n")));
}

TEST_F(Crashtest, FindsASplitRegionAndReplaysItFromItsSeed) {
  const Result first = crashtest({"--json", "--sync", "unlock"}, promiser("split")).run();
  ASSERT_EQ(first.exit_code, 1) << first;
  const std::string seed = std::to_string(json_integer(first.out, "seed"));
  const Result again = crashtest({"--json", "--sync", "unlock", "--seed", seed}, promiser("split")).run();
  EXPECT_THAT(again.err, HasSubstr("Replaying"));
  EXPECT_EQ(json_string(again.out, "output"), json_string(first.out, "output"));
  EXPECT_TRUE(ran_quietly(tool({"check", json_string(first.out, "kept") + "/store"}).run()));
  const Result mended = crashtest({"--seed", seed, "--cuts", "5"}, promiser("right")).run();
  EXPECT_TRUE(mended.ok()) << mended;
  EXPECT_THAT(mended.err, HasSubstr("has changed"));
}

TEST_F(Crashtest, StartsFromACopyOfTheGivenStoreAndStopsAProgramThatNeverEnds) {
  const std::string bank = example_path("bank");
  ASSERT_TRUE(ran_quietly(example("bank").arg("1").run()));
  const auto before = fingerprint(store_);
  const std::string checker = command_path() + " check \"$NVTHREADS_STORE\" && " + bank +
                              " 0 | grep -E '^re.*: [0-9]{5,} transfers.*right'";
  const Result result =
      crashtest({"--store", store_, "--time", "0.5", "--cuts", "20"}, {bank, "1000000000"}, checker).run();
  EXPECT_TRUE(result.ok()) << result;
  EXPECT_EQ(fingerprint(store_), before);
}

TEST_F(Crashtest, SaysWhyItCannotTest) {
  EXPECT_EQ(tool({"crashtest", "--", "true"}).run().exit_code, 2);
  EXPECT_TRUE(was_refused(crashtest({"--cuts", "many"}, {"true"}).run(), {"--cuts", "many"}));
  EXPECT_THAT(crashtest({}, {"true"}).run().err, HasSubstr("opened no store"));
  EXPECT_THAT(crashtest({}, {"false"}).run().err, HasSubstr("exited with status 1 before any power was cut"));
  EXPECT_THAT(crashtest({"--timeout", "0.1"}, promiser("right"), "sleep 100").run().out,
              HasSubstr("did not end"));
}

}  // namespace
}  // namespace nvtest

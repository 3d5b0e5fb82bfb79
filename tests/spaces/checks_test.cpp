// The production checks in spaces and pools.
#include "heap/checks_fixture.h"

namespace nvtest {
namespace {

INSTANTIATE_TEST_SUITE_P(
    Spaces, Strays,
    testing::ValuesIn(std::vector<Stray>{
        {{"space", "overrun", "100"}, "\"victim\" at 0x3c[0-9a-f]+ in space 0, at byte 100 of its 100\\."},
        {{"space", "overrun", "8388608"}, "\"victim\".* byte 8388608 of its 8388608\\."},
        {{"pool", "overrun", "100"}, "an object in the pool \"stock\", at byte 100 of its 100\\."},
        {{"pool", "long_overrun", "100"}, "past the end of an object in the pool"},
        {{"pool", "underrun", "100"}, "before the start of an object in the pool"},
        {{"space", "overrun_then_free", "100"}, "past the end of the object at .* in space 0"},
        {{"space", "declared_overrun", "100"}, "\"victim\".* byte 100 of its 100\\."},
        {{"space", "use_after_free", "100"}, "in free memory of space 0"},
        {{"pool", "use_after_free", "2000000"}, "in free memory of the pool"},
        {{"pool", "use_after_free", "100"}, "in free memory of the pool"},
        {{"pool", "wild", "100"}, "in free memory"},
        {{"space", "scribble_on_the_arena", "100"}, "in the allocator's metadata of space 0", false}}),
    name_of_stray);

TEST_F(Checks, CorrectUseOfSpacesAndPoolsGetsNoReport) { expect_no_report({"heap", "space", "pool"}); }

TEST_F(Checks, TheCommandFindsAndMendsWhatGotPastThemInSpacesAndPools) {
  expect_the_command_to_mend("space", "overrun");
  expect_the_command_to_mend("space", "underrun");
  expect_the_command_to_mend("pool", "overrun");
}

TEST_F(Checks, ADamagedPageOfASpaceOrPoolIsReportedByName) {
  for (const auto& [where, name] :
       {std::pair{"space", "\"victim\" in space 0"}, {"pool", "the pool \"stock\""}}) {
    const Command command = stray("private", {where, "overrun", "8"});
    ASSERT_EQ(command.run().exit_code, 1);
    ASSERT_TRUE(tool({"recover", store_}).run().ok());
    // The victim lies in the last page of data.
    std::string frames = read_file(store_ / "frames");
    frames[frames.find_last_not_of('\0')] ^= 1;
    write_file(store_ / "frames", frames);
    EXPECT_TRUE(was_refused(command.run(), {"frames is damaged", name}));
    std::filesystem::remove_all(store_);
  }
}

}  // namespace
}  // namespace nvtest

// The production checks: a stray write ends the program with a report, and the store keeps the state from
// before.
#include "heap/checks_fixture.h"
#include "support/facts.h"

namespace nvtest {
namespace {

using testing::AllOf;
using testing::ContainsRegex;

TEST_P(Strays, NeverReachTheStore) {
  const auto expect_report = [&](const char* pages, const char* stores) {
    SCOPED_TRACE(testing::Message() << pages << ' ' << stores);
    const Command command = stray(pages, GetParam().arguments).env("NVTHREADS_STORES", stores);
    const Result result = command.run();
    EXPECT_EQ(result.exit_code, 1);
    EXPECT_THAT(result.err, ContainsRegex("^nvthreads: .*" + GetParam().report));
    expect_good_state(command);
  };
  expect_report("tracked", "auto");
  expect_report("private", "auto");
  if (!GetParam().with_shared_pages_too) return;
  expect_report("shared", "auto");
  // What is written to a page that is open is judged by its looks too.
  expect_report("tracked", "pages");
}

INSTANTIATE_TEST_SUITE_P(
    , Strays,
    testing::ValuesIn(std::vector<Stray>{
        {{"heap", "overrun", "1"}, "past the end of \"victim\" at 0x[0-9a-f]+, at byte 1 of its 1\\."},
        {{"heap", "overrun", "24"}, "\"victim\".* byte 24 of its 24\\."},
        {{"heap", "overrun", "4096"}, "\"victim\".* byte 4096 of its 4096\\."},
        {{"heap", "overrun", "100003"}, "\"victim\".* byte 100003 of its 100003\\."},
        {{"heap", "overrun", "8388608"}, "\"victim\".* byte 8388608 of its 8388608\\."},
        {{"heap", "long_overrun", "100"}, "past the end of \"victim\".* of its 100\\."},
        {{"heap", "underrun", "100"}, "past the end of \"victim\""},
        {{"heap", "underrun", "70000"}, "past the end of \"victim\""},
        {{"heap", "overrun_then_free", "100"}, "past the end of the object at .* byte 100 of its 100\\."},
        {{"heap", "declared_overrun", "100"}, "\"victim\".* byte 100 of its 100\\."},
        {{"heap", "use_after_free", "100"}, "in free memory, at byte 50 of a block of 112"},
        {{"heap", "use_after_free", "1000000"}, "in free memory"},
        {{"heap", "declared_use_after_free", "100"}, "in free memory"},
        {{"heap", "wild", "100"}, "in free memory"},
        {{"heap", "clear_a_mark", "100"}, "0x300040000001, in the allocator's metadata", false},
        {{"heap", "scribble_on_marks", "100"}, "0x300040000009, in the allocator's metadata"},
        {{"heap", "scribble_on_spans", "100"}, "0x300000000050, in the allocator's metadata"},
        {{"heap", "scribble_on_names", "100"}, "0x30000800000., in the allocator's metadata"},
        {{"heap", "double_free", "100"}, "freed twice"},
        {{"heap", "interior_free", "100"}, "not a live block"}}),
    name_of_stray);

TEST_F(Checks, TheBacktraceStartsAtTheUnlock) {
  EXPECT_THAT(stray("private", {"heap", "overrun", "8"}).run().err,
              ContainsRegex("#0 [^\n]*libnvthreads[^\n]*\n[^\n]*#1 [^\n]* main\\+"));
}

TEST_F(Checks, WithTrackedPagesTheBacktraceStartsAtTheStore) {
  EXPECT_THAT(stray("tracked", {"heap", "overrun", "8"}).run().err,
              ContainsRegex("#0 [^\n]* (overrun|poke)\\+.* main\\+"));
}

TEST_F(Checks, CorrectUseGetsNoReport) { expect_no_report({"heap"}); }

TEST_F(Checks, ProgramsWithAndWithoutThemShareAStore) {
  for (const char* pages : {"shared", "private", "tracked"}) {
    for (const char* checks : {"0", "1", "0"})
      EXPECT_TRUE(ran_quietly(stray(pages, {"heap", "no_bug", "100"}).env("NVTHREADS_CHECKS", checks).run()));
  }
  EXPECT_TRUE(ran_quietly(tool({"check", store_}).run()));
}

TEST_F(Checks, TheCommandFindsAndMendsWhatGotPastThem) { expect_the_command_to_mend("heap", "overrun"); }

TEST_F(Checks, TheLogAndTheWorkingCopyLieAtRandomAndUnderAKey) {
  for (const char* pages : {"tracked", "private", "shared"}) {
    for (const auto& [bug, target] :
         {std::pair{"hit_the_log", "log"}, {"hit_the_working_copy", "working copy"}}) {
      const Command command = stray(pages, {"heap", bug, "8"});
      // With tracked pages the program's own stores go there.
      const bool has_key = std::string_view(pages) != "tracked" || std::string_view(target) == "log";
      const std::string unkeyed = Command(command).env("NVTHREADS_KEYS", "0").run().out;
      std::filesystem::remove_all(store_);
      const Result result = command.run();
      EXPECT_NE(result.out, unkeyed);
      if (has_key && has_protection_keys()) {
        EXPECT_EQ(result.signal, SIGSEGV);
        EXPECT_THAT(result.err, AllOf(HasSubstr("denied: a stray write to 0x" + result.out.substr(0, 12)),
                                      HasSubstr(target)));
        expect_good_state(command);
      }
      std::filesystem::remove_all(store_);
    }
  }
}

}  // namespace
}  // namespace nvtest

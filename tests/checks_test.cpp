// The production checks: a stray write ends the program with a report, and the store keeps the state from
// before.
#include "os/cpu.h"
#include "persistent/fixture.h"

namespace nvtest {
namespace {

using testing::AllOf;
using testing::ContainsRegex;

struct Stray {
  Arguments arguments;
  std::string report;  // A regular expression.
  bool with_shared_pages_too = true;
};

void PrintTo(const Stray& stray, std::ostream* out) { *out << stray.report; }  // NOLINT(*-identifier-naming)

class Checks : public StoreFixture {
 protected:
  Command stray(const char* pages, Arguments arguments) const {
    arguments.insert(arguments.begin(), "stray");
    return program(arguments).env("NVTHREADS_PAGES", pages);
  }

  void expect_good_state(const Command& command) const {
    EXPECT_TRUE(ran_quietly(tool({"check", store_}).run()));
    EXPECT_TRUE(ran_quietly(command.run()));
    std::filesystem::remove_all(store_);
  }
};

class Strays : public Checks, public testing::WithParamInterface<Stray> {};

TEST_P(Strays, NeverReachTheStore) {
  for (const char* pages : {"private", "shared"}) {
    SCOPED_TRACE(pages);
    const Result result = stray(pages, GetParam().arguments).run();
    EXPECT_EQ(result.exit_code, 1);
    EXPECT_THAT(result.err, ContainsRegex("^nvthreads: .*" + GetParam().report));
    expect_good_state(stray(pages, GetParam().arguments));
    if (!GetParam().with_shared_pages_too) break;
  }
}

INSTANTIATE_TEST_SUITE_P(
    , Strays,
    testing::ValuesIn(std::vector<Stray>{
        {{"heap", "overrun", "1"}, "past the end of \"victim\" at 0x[0-9a-f]+, at byte 1 of its 1\\."},
        {{"heap", "overrun", "24"}, "\"victim\".* byte 24 of its 24\\."},
        {{"heap", "overrun", "4096"}, "\"victim\".* byte 4096 of its 4096\\."},
        {{"heap", "overrun", "100003"}, "\"victim\".* byte 100003 of its 100003\\."},
        {{"heap", "overrun", "8388608"}, "\"victim\".* byte 8388608 of its 8388608\\."},
        {{"space", "overrun", "100"}, "\"victim\" at 0x3c[0-9a-f]+ in space 0, at byte 100 of its 100\\."},
        {{"space", "overrun", "8388608"}, "\"victim\".* byte 8388608 of its 8388608\\."},
        {{"pool", "overrun", "100"}, "an object in the pool \"stock\", at byte 100 of its 100\\."},
        {{"heap", "long_overrun", "100"}, "past the end of \"victim\".* of its 100\\."},
        {{"pool", "long_overrun", "100"}, "past the end of an object in the pool"},
        {{"heap", "underrun", "100"}, "past the end of \"victim\""},
        {{"heap", "underrun", "70000"}, "past the end of \"victim\""},
        {{"pool", "underrun", "100"}, "before the start of an object in the pool"},
        {{"heap", "overrun_then_free", "100"}, "past the end of the object at .* byte 100 of its 100\\."},
        {{"space", "overrun_then_free", "100"}, "past the end of the object at .* in space 0"},
        {{"heap", "declared_overrun", "100"}, "\"victim\".* byte 100 of its 100\\."},
        {{"space", "declared_overrun", "100"}, "\"victim\".* byte 100 of its 100\\."},
        {{"heap", "use_after_free", "100"}, "in free memory, at byte 50 of a block of 112"},
        {{"heap", "use_after_free", "1000000"}, "in free memory"},
        {{"space", "use_after_free", "100"}, "in free memory of space 0"},
        {{"pool", "use_after_free", "2000000"}, "in free memory of the pool"},
        {{"pool", "use_after_free", "100"}, "in free memory of the pool"},
        {{"heap", "declared_use_after_free", "100"}, "in free memory"},
        {{"heap", "wild", "100"}, "in free memory"},
        {{"pool", "wild", "100"}, "in free memory"},
        {{"heap", "clear_a_mark", "100"}, "0x300040000001, in the allocator's books", false},
        {{"heap", "scribble_on_marks", "100"}, "0x300040000009, in the allocator's books"},
        {{"heap", "scribble_on_spans", "100"}, "0x300000000050, in the allocator's books"},
        {{"heap", "scribble_on_names", "100"}, "0x30000800000., in the allocator's books"},
        {{"space", "scribble_on_the_arena", "100"}, "in the allocator's books of space 0", false},
        {{"heap", "double_free", "100"}, "freed twice"},
        {{"heap", "interior_free", "100"}, "not a live block"}}),
    [](const auto& test) {
      return test.param.arguments[0] + "_" + test.param.arguments[1] + "_" + test.param.arguments[2];
    });

TEST_F(Checks, TheBacktraceStartsAtTheUnlock) {
  EXPECT_THAT(stray("private", {"heap", "overrun", "8"}).run().err,
              ContainsRegex("#0 [^\n]*libnvthreads[^\n]*\n[^\n]*#1 [^\n]* main\\+"));
}

TEST_F(Checks, CorrectUseGetsNoReport) {
  for (const char* pages : {"private", "shared"}) {
    for (const char* where : {"heap", "space", "pool"}) {
      EXPECT_TRUE(ran_quietly(stray(pages, {where, "no_bug", "100"}).run())) << pages << " " << where;
      EXPECT_TRUE(ran_quietly(tool({"check", store_}).run()));
    }
  }
}

TEST_F(Checks, ProgramsWithAndWithoutThemShareAStore) {
  for (const char* pages : {"shared", "private"}) {
    for (const char* checks : {"0", "1", "0"})
      EXPECT_TRUE(ran_quietly(stray(pages, {"heap", "no_bug", "100"}).env("NVTHREADS_CHECKS", checks).run()));
  }
  EXPECT_TRUE(ran_quietly(tool({"check", store_}).run()));
}

TEST_F(Checks, TheCommandFindsAndMendsWhatGotPastThem) {
  for (const char* where : {"heap", "space", "pool"}) {
    for (const char* bug : {"overrun", "underrun"}) {
      ASSERT_TRUE(ran_quietly(stray("shared", {where, "no_bug", "100"}).run()));
      if (std::string(bug) == "underrun" && std::string(where) != "space") continue;
      ASSERT_TRUE(ran_quietly(stray("private", {where, bug, "100"}).env("NVTHREADS_CHECKS", "0").run()));
      EXPECT_THAT(tool({"check", store_}).run().out, HasSubstr("a write has overrun an object, at byte "));
      EXPECT_TRUE(tool({"check", "--repair", store_}).run().ok());
      EXPECT_TRUE(ran_quietly(tool({"check", store_}).run()));
    }
  }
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

TEST_F(Checks, TheLogAndTheWorkingCopyLieAtRandomAndUnderAKey) {
  for (const char* pages : {"private", "shared"}) {
    for (const auto& [bug, target] :
         {std::pair{"hit_the_log", "log"}, {"hit_the_working_copy", "working copy"}}) {
      const Command command = stray(pages, {"heap", bug, "8"});
      const std::string unkeyed = Command(command).env("NVTHREADS_KEYS", "0").run().out;
      std::filesystem::remove_all(store_);
      const Result result = command.run();
      EXPECT_NE(result.out, unkeyed);
      if (nv::os::has_protection_keys()) {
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

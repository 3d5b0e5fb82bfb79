// The checked build, and the table in bugs.md of what each mode catches.
#include <regex>
#include <sstream>

#include "support/features.h"
#include "support/store_fixture.h"

namespace nvtest {
namespace {

enum Column { kTracked, kPrivate, kShared, kChecked, kSanitized };

struct Bug {
  std::string name;
  std::string when;
  std::array<std::string, 5> outcomes;
};

// The others are left out of a build without spaces and pools.
bool is_built(const std::string& name) {
  return has_feature("spaces") || (name.find("pool") == std::string::npos && !name.starts_with("space"));
}

std::vector<Bug> documented_bugs() {
  const std::regex row(
      R"(\| `(\w+)` \|[^|]+\| ([^|]+) \| ([^|]+) \| ([^|]+) \| ([^|]+) \| ([^|]+) \| ([^|]+) \|)");
  std::vector<Bug> bugs;
  std::istringstream lines(read_file(source_dir() / "tests/checked/bugs.md"));
  std::smatch cells;
  for (std::string line; std::getline(lines, line);) {
    if (std::regex_match(line, cells, row) && is_built(cells[1]))
      bugs.push_back({cells[1], cells[2], {cells[3], cells[4], cells[5], cells[6], cells[7]}});
  }
  return bugs;
}

// In the table's words.
std::string outcome_of(const Result& result) {
  static const std::map<std::string, std::string> kinds = {{": heap-buffer-overflow", "overflow"},
                                                           {": unknown-crash", "overflow"},
                                                           {": heap-use-after-free", "freed"},
                                                           {"double-free", "free"},
                                                           {"bad-free", "free"},
                                                           {": dangling-after-restart", "pointer"},
                                                           {"memory error: ", "caught"},
                                                           {"not a live block", "caught"}};
  if (ran_quietly(result)) return "-";
  for (const auto& [words, kind] : kinds) {
    if (result.err.find(words) != std::string::npos && result.exit_code == (kind == "pointer" ? 0 : 1))
      return kind;
  }
  return testing::PrintToString(result);
}

class Bugs : public StoreFixture {
 protected:
  Command bugs(const std::string& build, const std::string& argument) const {
    return Command(dir_, {program_path("checked/" + build), argument})
        .env("NVTHREADS_STORE", store_)
        .env("NVTHREADS_PAGES", pages_)
        .env("ASAN_OPTIONS", "detect_leaks=0:symbolize=0");
  }

  void expect_column(Column column, const std::string& build, const std::string& pages) {
    pages_ = pages;
    for (const Bug& bug : documented_bugs()) {
      std::filesystem::remove_all(store_);
      if (column != kSanitized && bug.when == "later run") {
        ASSERT_TRUE(ran_quietly(bugs(build, "exit").run()));
      }
      if (column != kSanitized && bug.when == "after a crash") {
        ASSERT_TRUE(was_killed(bugs(build, "crash").run()));
      }
      EXPECT_EQ(outcome_of(bugs(build, bug.name).run()), bug.outcomes[column])
          << bug.name << ", " << bug.when;
    }
  }

  std::string pages_ = "tracked";
};

TEST_F(Bugs, TheTableHasThemAllAndTheCheckedBuildMissesNoneOfAddressSanitizers) {
  std::set<std::string> documented;
  for (const Bug& bug : documented_bugs()) {
    documented.insert(bug.name);
    EXPECT_THAT(bug.when, testing::AnyOf("same run", "later run", "after a crash"));
    EXPECT_THAT(bug.outcomes[kPrivate], testing::AnyOf("-", bug.outcomes[kTracked])) << bug.name;
    EXPECT_THAT(bug.outcomes[kSanitized], testing::AnyOf("-", bug.outcomes[kChecked])) << bug.name;
  }
  std::istringstream listed(output_of(bugs("plain", "list")));
  EXPECT_EQ(documented, std::set(std::istream_iterator<std::string>(listed), {}));
}

TEST_F(Bugs, InProductionWithTrackedPages) { expect_column(kTracked, "plain", "tracked"); }
TEST_F(Bugs, InProductionWithPrivatePages) { expect_column(kPrivate, "plain", "private"); }
TEST_F(Bugs, InProductionWithSharedPages) { expect_column(kShared, "plain", "shared"); }
TEST_F(Bugs, InTheCheckedBuildWithTrackedPages) { expect_column(kChecked, "checked", "tracked"); }
TEST_F(Bugs, InTheCheckedBuildWithPrivatePages) { expect_column(kChecked, "checked", "private"); }
TEST_F(Bugs, UnderAddressSanitizer) { expect_column(kSanitized, "sanitized", "auto"); }

TEST_F(Bugs, TheirCorrectTwinsAreNotReportedWhicheverBuildHadTheStoreBefore) {
  for (const char* pages : {"tracked", "private", "shared"}) {
    pages_ = pages;
    for (const char* build : {"checked", "plain", "checked"})
      EXPECT_TRUE(ran_quietly(bugs(build, "none").run())) << build << " " << pages;
  }
  EXPECT_TRUE(ran_quietly(bugs("sanitized", "none").run()));
}

TEST_F(Bugs, AreCaughtInAStoreThatAnUncheckedProgramLeftByCrashing) {
  ASSERT_TRUE(was_killed(bugs("plain", "crash").run()));
  pages_ = "shared";
  for (const char* bug : {"overflow_read", "large_write", "pool_write", "space_read"}) {
    if (!is_built(bug)) continue;
    EXPECT_EQ(outcome_of(bugs("checked", bug).run()), "overflow") << bug;
  }
  EXPECT_EQ(outcome_of(bugs("checked", "reused_write").run()), "freed");
  EXPECT_EQ(outcome_of(bugs("checked", "malloc_pointer").run()), "pointer");
}

TEST_F(Bugs, ReportsNameTheObjectAndTheCode) {
  const auto expect_report = [&](const Command& command, const Arguments& parts) {
    std::filesystem::remove_all(store_);
    const Result result = command.run();
    EXPECT_EQ(result.exit_code, 1) << result;
    for (const std::string& part : parts) EXPECT_THAT(result.err, testing::ContainsRegex(part));
  };
  expect_report(bugs("checked", "overflow_write"),
                {"WRITE of size 1 at 0x\\w+ thread T0", "#0 0x\\w+ overflow_write", "#[12] 0x\\w+ main",
                 "0 bytes after 40-byte region .*: \"victim\"", "SUMMARY: NVthreads: heap-buffer-overflow"});
  expect_report(bugs("checked", "underflow_write"), {"1 bytes before 40-byte region .*: \"victim\""});
  expect_report(bugs("checked", "freed_read"),
                {"READ of size 1", "20 bytes inside of 40-byte region .*: \"departed\"",
                 "freed by thread T0 here: .*checked\\+0x"});
  if (is_built("space_read")) expect_report(bugs("checked", "space_read"), {"\"in space\""});
  expect_report(bugs("checked", "function_pointer").env("NVTHREADS_DANGLING", "stop"),
                {"byte 72 of \"scene\" holds 0x\\w+, which points to code"});
}

TEST_F(Bugs, ADanglingPointerIsStoppedBeforeAnyThreadCommitsIt) {
  for (const char* stores : {"bytes", "pages"}) {
    const auto play = [&](const std::string& name) {
      return bugs("dangling", name).env({{"NVTHREADS_DANGLING", "stop"}, {"NVTHREADS_STORES", stores}}).run();
    };
    for (const char* name : {"in_region", "declared", "by_other_thread", "in_pool"}) {
      if (!is_built(name)) continue;
      SCOPED_TRACE(std::string(stores) + " " + name);
      std::filesystem::remove_all(store_);
      const Result result = play(name);
      EXPECT_EQ(result.exit_code, 1) << result;
      EXPECT_THAT(result.err, testing::HasSubstr("which points to volatile memory"));
      EXPECT_EQ(play("show").out, "null\n");
    }
    EXPECT_TRUE(ran_quietly(play("taken_back"))) << stores;
  }
}

class CheckedPrograms : public Bugs, public testing::WithParamInterface<std::string> {};

TEST_P(CheckedPrograms, AreReportedOnlyOnceTheyErr) {
  if (!is_built(GetParam())) GTEST_SKIP() << "this build lacks spaces and pools";
  for (const char* pages : {"tracked", "private", "shared"}) {
    pages_ = pages;
    Command command = bugs("correct", GetParam()).env("NVTHREADS_QUARANTINE", "256K");
    if (GetParam() == "whole_heap") command.env("NVTHREADS_PERSIST", "heap");
    const Result result = command.run();
    EXPECT_TRUE(passed(result)) << pages;
    // The child writes to its copy.
    EXPECT_TRUE(GetParam() == "forked" ? is_one_message(result.err, {"not kept"}) : ran_quietly(result))
        << pages;
    EXPECT_EQ(outcome_of(command.arg("err").run()), "overflow") << pages;
  }
}

INSTANTIATE_TEST_SUITE_P(, CheckedPrograms,
                         testing::Values("threads", "vast", "forked", "spaces", "moving_pool", "whole_heap"),
                         [](const auto& each) { return each.param; });

}  // namespace
}  // namespace nvtest

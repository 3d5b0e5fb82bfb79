// Each pair of features works, or is refused by name at the start, as the manual's table says.
#include <gmock/gmock.h>

#include <csignal>
#include <map>
#include <set>
#include <sstream>

#include "resume/fixture.h"
#include "support/command.h"
#include "support/mode.h"
#include "support/outcomes.h"
#include "support/paths.h"

namespace nvtest {
namespace {

struct Feature {
  std::string name;
  std::string word;  // A refusal has this one's or the other's.
  std::string macro;
  std::map<std::string, std::string> settings = {};
};

std::vector<Feature> features() {
  return {{"Names", "named memory", "NAMES"},
          {"Heap", "PERSIST=heap", "", {{"NVTHREADS_PERSIST", "heap"}}},
          {"Private", "PAGES=private", "", {{"NVTHREADS_PAGES", "private"}}},
          {"Shared", "PAGES=shared", "", {{"NVTHREADS_PAGES", "shared"}}},
          {"Unlock", "SYNC=unlock", "", {{"NVTHREADS_SYNC", "unlock"}}},
          {"Replica", "REPLICA", "", {{"NVTHREADS_REPLICA", "replica"}}},
          {"Views", "views", "VIEWS"},
          {"Auto", "VIEWS", "", {{"NVTHREADS_VIEWS", "auto"}}},
          {"Spaces", "spaces", "SPACES"},
          {"Pools", "pools", "POOLS"},
          {"Checked", "checked", "CHECKED"},
          {"Files", "FILES", "FILES", {{"NVTHREADS_FILES", "data"}}},
          {"Resume", "RESUME", "", {{"NVTHREADS_RESUME", "1"}, {"NVTHREADS_OUTPUT", "/dev/null"}}}};
}

// The cells after a feature's name, in the last row that starts with it.
std::vector<std::string> row_of(const Feature& feature) {
  const std::string manual = read_file(source_dir() / "docs/combinations.md");
  const size_t start = manual.rfind("\n| " + feature.name + " |") + feature.name.size() + 5;
  std::istringstream row(manual.substr(start, manual.find('\n', start) - start));
  std::vector<std::string> cells;
  for (std::string word; row >> word;) {
    if (word != "|") cells.push_back(word);
  }
  return cells;
}

// Compiled once for each set of macros.
std::string program_with(const std::set<std::string>& macros) {
  static const TempDir dir;
  std::string flags;
  for (const std::string& macro : macros) flags += " -D" + macro;
  std::string program = dir / ("counters" + flags);
  if (std::filesystem::exists(program)) return program;
  const std::string package = macros.contains("CHECKED") ? "nvthreads-checked" : "nvthreads";
  const Result result =
      Command(dir, {"sh", "-c",
                    "cc -D_GNU_SOURCE" + flags +
                        R"( "$0" -o "$1" -Wl,--no-as-needed $(pkg-config --cflags --libs "$2"))",
                    source_dir() / "tests/settings/counters.c", program,
                    build_dir() / "lib/pkgconfig" / (package + ".pc")})
          .run();
  EXPECT_TRUE(result.ok()) << result;
  return program;
}

void try_pair(const Feature& a, const Feature& b, bool works) {
  SCOPED_TRACE(a.name + " with " + b.name);
  std::set<std::string> macros{a.macro, b.macro};
  macros.erase("");
  if (macros.contains("CHECKED")) macros.insert("NAMES");
  // Views persist nothing by themselves, so there would be nothing for the other feature to act on.
  const auto is_among = [&](std::initializer_list<std::string> names) {
    return std::ranges::count(names, a.name) + std::ranges::count(names, b.name) != 0;
  };
  if (is_among({"Views", "Auto"}) && is_among({"Private", "Shared", "Unlock", "Replica"}))
    macros.insert("NAMES");
  const TempDir dir("/dev/shm");
  Command command(dir, {program_with(macros)});
  command.env("NVTHREADS_STORE", "store").env(a.settings).env(b.settings);
  const Result first = command.run();
  if (!works) {
    EXPECT_EQ(first.exit_code, 1) << first;
    EXPECT_THAT(first.err, testing::AnyOf(testing::HasSubstr(a.word), testing::HasSubstr(b.word)));
    EXPECT_TRUE(is_empty(dir.path()));
    return;
  }
  EXPECT_TRUE(first.signal == SIGKILL && first.err.empty()) << first;
  write_file(dir / "spared", "");
  Result second = command.run();
  second.err = without_resuming(second.err);
  EXPECT_TRUE(ran_quietly(second));
  EXPECT_EQ(second.out, std::string(macros.size() - macros.count("VIEWS") - macros.count("CHECKED"), '2'));
}

TEST(Pairs, WorkOrAreRefusedAsTheManualSays) {
  if (confined()) GTEST_SKIP() << "it compiles from the checkout, which may be closed to an ordinary user";
  const std::vector<Feature> all = features();
  for (size_t row = 1; row < all.size(); ++row) {
    const std::vector<std::string> cells = row_of(all[row]);
    ASSERT_EQ(cells.size(), row) << all[row].name;
    for (size_t column = 0; column < row; ++column) {
      const bool are_one_setting = all[row].name == "Shared" && all[column].name == "Private";
      if (!are_one_setting) try_pair(all[row], all[column], cells[column] == "yes");
    }
  }
}

}  // namespace
}  // namespace nvtest

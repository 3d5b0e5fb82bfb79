// Each pair of features works, or is refused by name at the start, as the manual's table says.
#include <sysexits.h>

#include <map>
#include <set>
#include <sstream>

#include "support/features.h"
#include "support/mode.h"
#include "support/store_fixture.h"

namespace nvtest {
namespace {

struct Feature {
  std::string name;
  std::string word;   // A refusal has this one's or the other's.
  std::string needs;  // Of the Makefile's FEATURES.
  std::string macro;
  std::map<std::string, std::string> settings = {};
};

std::vector<Feature> features() {
  return {{"Names", "named memory", "", "NAMES"},
          {"Heap", "PERSIST=heap", "", "", {{"NVTHREADS_PERSIST", "heap"}}},
          {"Tracked", "PAGES=tracked", "", "", {{"NVTHREADS_PAGES", "tracked"}}},
          {"Private", "PAGES=private", "", "", {{"NVTHREADS_PAGES", "private"}}},
          {"Shared", "PAGES=shared", "", "", {{"NVTHREADS_PAGES", "shared"}}},
          {"Unlock", "SYNC=unlock", "", "", {{"NVTHREADS_SYNC", "unlock"}}},
          {"Replica", "REPLICA", "", "", {{"NVTHREADS_REPLICA", "replica"}}},
          {"Views", "views", "views", "VIEWS"},
          {"Auto", "VIEWS", "views", "", {{"NVTHREADS_VIEWS", "auto"}}},
          {"Spaces", "spaces", "spaces", "SPACES"},
          {"Pools", "pools", "spaces", "POOLS"},
          {"Checked", "checked", "checked", "CHECKED"},
          {"Files", "FILES", "files", "FILES", {{"NVTHREADS_FILES", "data"}}},
          {"Resume", "RESUME", "resume", "", {{"NVTHREADS_RESUME", "1"}, {"NVTHREADS_OUTPUT", "out"}}}};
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

// A pair works if each of the two is seen to do its job while the other is on.
class PairTrial {
 public:
  PairTrial(Feature a, Feature b) : a_(std::move(a)), b_(std::move(b)), macros_{a_.macro, b_.macro} {
    macros_.erase("");
    // Views persist nothing by themselves, so there would be nothing for the other feature to act on.
    if (has({"Checked"}) ||
        (has({"Views", "Auto"}) && has({"Tracked", "Private", "Shared", "Unlock", "Replica"})))
      macros_.insert("NAMES");
  }

  void expect_refusal() const {
    const Result result = counters("").run();
    EXPECT_EQ(result.exit_code, 1) << result;
    EXPECT_TRUE(was_refused(result, {}));
    EXPECT_THAT(result.err, testing::AnyOf(HasSubstr(a_.word), HasSubstr(b_.word)));
    EXPECT_TRUE(is_empty(dir_.path()));
  }

  void expect_both_to_work() const {
    commit_and_kill();
    if (has({"Replica"})) remove_tree(dir_ / "store");
    if (keeps_the_heap()) {
      EXPECT_EQ(stored_heap_counter(), "1");
    }
    write_file(dir_ / "spared", "");
    expect_recovery();
    expect_statistics(read_file(dir_ / "statistics"));
    if (has({"Views"})) expect_report("trespass", "denied: .* may not read");
    if (has({"Auto"})) expect_report("borrow", "denied: .* may not read");
    if (has({"Checked"})) expect_report("overread", "heap-buffer-overflow");
  }

 private:
  bool has(std::initializer_list<std::string> names) const {
    return std::ranges::count(names, a_.name) + std::ranges::count(names, b_.name) != 0;
  }

  // A program that calls nothing of the library's keeps its heap unasked.
  bool keeps_the_heap() const { return !has({"Resume"}) && (has({"Heap"}) || macros_.empty()); }

  Command counters(const std::string& manner) const {
    return Command(dir_, {program_with(macros_), manner})
        .env("NVTHREADS_STORE", "store")
        .env(a_.settings)
        .env(b_.settings);
  }

  // Where an unlock or a stop should commit, nothing in the background comes to the rescue.
  Command worker() const {
    const bool is_explicit = has({"Unlock", "Resume"});
    return counters(has({"Unlock"})   ? "unlock"
                    : has({"Resume"}) ? "stop"
                                      : "")
        .env("NVTHREADS_INTERVAL", is_explicit        ? "1000"
                                   : keeps_the_heap() ? "0.005"
                                                      : "")
        .env("NVTHREADS_STATS", "statistics");
  }

  // As recovery would leave it, or nothing. A replica gets a commit later than the store does.
  std::string stored_heap_counter() const {
    const std::string store = has({"Replica"}) ? "replica" : "store";
    remove_tree(dir_ / "backup");
    if (!Command(dir_, {command_path(), "backup", store, "backup"}).run().ok()) return "";
    const std::string label = "the heap's counter is ";
    const std::string heap = read_file(dir_ / "backup/heap");
    const size_t found = heap.find(label);
    return found == std::string::npos ? "" : heap.substr(found + label.size(), 1);
  }

  void commit_and_kill() const {
    Command command = worker();
    if (has({"Resume"})) {
      EXPECT_EQ(command.run().exit_code, EX_TEMPFAIL);
      write_file(dir_ / "stopped", "");
    }
    const bool awaits_a_commit = keeps_the_heap() && !has({"Unlock"});
    Process process = (awaits_a_commit ? command.piped_stdin() : command).start();
    if (awaits_a_commit) {
      EXPECT_TRUE(eventually([&] { return !process.running() || stored_heap_counter() == "1"; }));
    }
    process.close_input();
    const Result result = process.wait();
    EXPECT_TRUE(was_killed(result));
    EXPECT_THAT(result.err, testing::MatchesRegex(has({"Resume"}) ? "nvthreads: resuming [^\n]*\n" : "^$"));
    EXPECT_THAT(process.left_behind(), testing::IsEmpty());
  }

  // Each counter has the committed addition of the first run, and that of this one.
  void expect_recovery() const {
    const Result result = worker().run();
    EXPECT_TRUE(passed(result));
    std::string messages = has({"Replica"}) ? "nvthreads: repaired [^\n]*copied anew[^\n]*\n" : "";
    if (has({"Resume"})) messages += "nvthreads: resuming [^\n]*\n";
    EXPECT_THAT(result.err, testing::MatchesRegex("^" + messages + "$"));
    EXPECT_EQ(result.out,
              std::string(macros_.size() - macros_.count("VIEWS") - macros_.count("CHECKED"), '2'));
    if (has({"Resume"})) {
      EXPECT_EQ(read_file(dir_ / "out"), "resumed");
    }
  }

  void expect_statistics(const std::string& statistics) const {
    constexpr int kUnlocks = 41;
    const std::string pages = json_string(statistics, "pages");
    EXPECT_TRUE(!has({"Tracked"}) || pages == "tracked") << statistics;
    EXPECT_TRUE(!has({"Private"}) || pages == "private") << statistics;
    EXPECT_TRUE(!has({"Shared"}) || pages == "shared") << statistics;
    EXPECT_TRUE(!has({"Unlock"}) || json_integer(statistics, "syncs") >= kUnlocks) << statistics;
    EXPECT_TRUE(!has({"Resume"}) || json_integer(statistics, "resumes") > 0) << statistics;
  }

  void expect_report(const std::string& misdeed, const std::string& report) const {
    const Result result = counters(misdeed).run();
    EXPECT_FALSE(result.ok()) << misdeed;
    EXPECT_THAT(result.err, testing::ContainsRegex(report)) << misdeed;
  }

  const Feature a_;
  const Feature b_;
  std::set<std::string> macros_;
  const TempDir dir_{"/dev/shm"};
};

TEST(Pairs, WorkOrAreRefusedAsTheManualSays) {
  if (confined()) GTEST_SKIP() << "it compiles from the checkout, which may be closed to an ordinary user";
  const std::vector<Feature> all = features();
  for (size_t row = 1; row < all.size(); ++row) {
    const std::vector<std::string> cells = row_of(all[row]);
    ASSERT_EQ(cells.size(), row) << all[row].name;
    for (size_t column = 0; column < row; ++column) {
      const bool are_one_setting =
          all[row].word.starts_with("PAGES") && all[column].word.starts_with("PAGES");
      if (are_one_setting || !has_feature(all[row].needs) || !has_feature(all[column].needs)) continue;
      SCOPED_TRACE(all[row].name + " with " + all[column].name);
      ASSERT_THAT(cells[column], testing::AnyOf("yes", "**no**"));
      const PairTrial trial(all[row], all[column]);
      cells[column] == "yes" ? trial.expect_both_to_work() : trial.expect_refusal();
    }
  }
}

}  // namespace
}  // namespace nvtest

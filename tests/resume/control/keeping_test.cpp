// --keep and --from.
#include <random>

#include "resume/fixture.h"
#include "resume/power_cuts/listing.h"
#include "support/json.h"
#include "support/outcomes.h"

namespace nvtest {
namespace {

namespace fs = std::filesystem;
using testing::ElementsAre;

class KeptCommits : public testing::Test {
 protected:
  static constexpr int kEnd = 0;

  KeptCommits() { lay_out("job"); }

  void lay_out(const std::string& name) const {
    fs::remove_all(dir_ / name);
    fs::create_directory(dir_ / name);
    write_file(dir_ / name / "input", "input");
    write_file(dir_ / name / "table", std::string(150'000, 't'));
    write_file(dir_ / name / "mapped", std::string(16, '-'));
  }
  void set(const std::string& name, int step) const {
    fs::remove(dir_ / name);
    fs::create_symlink(std::to_string(step), dir_ / name);
  }
  Command command(const std::string& flags) const {
    return Command(dir_, {"sh", "-c",
                          "exec " + command_path() +
                              " run --resume --interval 1000 --store ../store --output out " + flags +
                              " -- " + program_path("resume/control/epochs")})
        .working_directory("job");
  }
  void run_to(int step, const std::string& flags = "") const {
    set("halt", step);
    const Result result = command(flags).run();
    EXPECT_EQ(result.exit_code, step == kEnd ? 0 : 3) << result;
  }
  void die_in(int step, const std::string& flags = "") const {
    set("halt", kEnd);
    set("die", step);
    EXPECT_TRUE(was_killed(command(flags).run()));
    fs::remove(dir_ / "die");
  }
  // From what a run that is no job leaves after that step.
  std::string differences_at(int step) const {
    lay_out("native");
    set("halt", step);
    Command(dir_, {"sh", "-c", "exec " + program_path("resume/control/epochs") + " >out"})
        .env("NVTHREADS_PERSIST", "none")
        .working_directory("native")
        .run();
    return Listing(dir_ / "job").differences_from(Listing(dir_ / "native"));
  }
  std::vector<long long> kept() const {
    const std::string status = output_of(Command(dir_, {command_path(), "status", "--json", "store"}));
    std::vector<long long> numbers(json_size(status, "kept"));
    for (size_t i = 0; i < numbers.size(); ++i)
      numbers[i] = json_integer(status, "kept/" + std::to_string(i) + "/commit");
    return numbers;
  }
  void expect_refusal(const std::string& flags, const Arguments& words) const {
    const Listing before(dir_ / "job");
    const std::vector<long long> commits = kept();
    EXPECT_TRUE(was_refused(command(flags).run(), words));
    EXPECT_EQ(Listing(dir_ / "job").differences_from(before), "");
    EXPECT_EQ(kept(), commits);
    EXPECT_FALSE(exists(dir_ / "store/undo.rehearsal"));
  }
  void append(const std::string& name, const std::string& text) const {
    write_file(dir_ / "job" / name, read_file(dir_ / "job" / name) + text);
  }

  const TempDir dir_;
};

TEST_F(KeptCommits, GoingBackCrossesRunsAndBringsMemoryAndFiles) {
  die_in(3, "--keep 7");
  run_to(5);
  die_in(8);
  EXPECT_THAT(kept(), ElementsAre(2, 3, 4, 5, 6, 7, 8));
  run_to(6, "--from 7");
  EXPECT_EQ(differences_at(6), "");
  run_to(2, "--from 3");
  EXPECT_EQ(differences_at(2), "");
  EXPECT_THAT(kept(), ElementsAre(2, 3));
  run_to(7);
  run_to(1, "--from 2");
  EXPECT_EQ(differences_at(1), "");
  run_to(kEnd);
  EXPECT_EQ(differences_at(kEnd), "");
  EXPECT_FALSE(exists(dir_ / "store"));
}

TEST_F(KeptCommits, OnlyTheLastAreKeptAndTheyShareSpace) {
  run_to(6, "--keep 4");
  EXPECT_THAT(kept(), ElementsAre(4, 5, 6, 7));
  EXPECT_FALSE(exists(dir_ / "store/undo/3.log"));
  const std::string status = output_of(Command(dir_, {command_path(), "status", "--json", "store"}));
  EXPECT_LT(file_size(dir_ / "store/job.pages"), 2 * json_integer(status, "memory_bytes"));
  expect_refusal("--from 3", {"has no commit 3", "keeps 4 to 7"});
  expect_refusal("--from 8", {"has no commit 8"});
  expect_refusal("--from 4 --fresh", {"NVTHREADS_FRESH"});
  run_to(7, "--keep 2");
  EXPECT_THAT(kept(), ElementsAre(7, 8));
  run_to(8, "--keep 1 --from 8");
  EXPECT_THAT(kept(), ElementsAre());
  EXPECT_EQ(std::distance(fs::directory_iterator(dir_ / "store/undo"), {}), 4);
}

TEST_F(KeptCommits, KeepingCanBeginInALaterRun) {
  EXPECT_TRUE(was_refused(command("--from 1").run(), {"has no commit 1"}));
  EXPECT_FALSE(exists(dir_ / "store"));
  run_to(2);
  run_to(5, "--keep 9");
  run_to(2, "--from 3");
  EXPECT_EQ(differences_at(2), "");
}

TEST_F(KeptCommits, WhatOthersHaveAppendedStays) {
  run_to(3, "--keep 9");
  append("log", "\ntheirs");
  run_to(6);
  append("log", "\ntheirs too");
  run_to(1, "--from 2");
  EXPECT_EQ(read_file(dir_ / "job/log"), "\nthe job's own line 1\ntheirs\ntheirs too");
}

// The file has been renamed since, and only an earlier epoch knows what it should have.
TEST_F(KeptCommits, ARefusalDeepInThePastChangesNothing) {
  run_to(7, "--keep 9");
  const std::string notes = read_file(dir_ / "job/old-notes");
  append("old-notes", ", and another's");
  expect_refusal("--from 2", {"another program has written to", "job/notes"});
  expect_refusal("--from 4", {"job/notes has changed"});
  write_file(dir_ / "job/old-notes", notes);
  run_to(1, "--from 2");
  EXPECT_EQ(differences_at(1), "");
}

TEST_F(KeptCommits, NorDoesDamageToWhatIsKept) {
  run_to(5, "--keep 9");
  for (const std::string name : {"3.log", "2.map"}) {
    std::string bytes = read_file(dir_ / "store/undo" / name);
    ++bytes[bytes.size() / 2];
    write_file(dir_ / "store/undo" / name, bytes);
    expect_refusal("--from 2", {name + " is damaged"});
  }
  run_to(3, "--from 4");
  EXPECT_EQ(differences_at(3), "");
}

TEST_F(KeptCommits, AReplicaAloneCanGoBack) {
  run_to(3, "--keep 9 --replica ../replica");
  run_to(6, "--replica ../replica");
  remove_tree(dir_ / "store");
  run_to(4, "--from 5 --replica ../replica");
  EXPECT_EQ(differences_at(4), "");
  remove_tree(dir_ / "store");
  run_to(1, "--from 2 --replica ../replica");
  EXPECT_EQ(differences_at(1), "");
  run_to(kEnd, "--replica ../replica");
  EXPECT_FALSE(exists(dir_ / "store") || exists(dir_ / "replica"));
}

// The kills fall wherever they happen to. The power cuts of jobs have some at chosen calls.
TEST_F(KeptCommits, AnyRunCarriesOnWithGoingBackAfterAKill) {
  std::mt19937 random(std::random_device{}());
  run_to(7, "--keep 9");
  set("halt", 1);
  for (int kills = 0; kills < 8; ++kills) {
    Process process = command(kills % 2 == 0 ? "--from 2" : "").start();
    std::error_code missing;
    const auto progress = [&] { return file_size(dir_ / "store/undo/2", missing); };
    const size_t target = progress() + 1 + random() % 3000;
    ASSERT_TRUE(eventually([&] {
      return !process.running() || (is_symlink(dir_ / "store/undo/back") && progress() >= target);
    }));
    process.signal(SIGKILL);
    const Result result = process.wait();
    ASSERT_TRUE(result.signal == SIGKILL || result.exit_code == 3) << result;
  }
  run_to(1);
  EXPECT_EQ(differences_at(1), "");
}

}  // namespace
}  // namespace nvtest

// NVTHREADS_FILES under kills and power cuts.
#include <random>
#include <sstream>

#include "cli/simulation/power_cut.h"
#include "cli/simulation/trace.h"
#include "files/fixture.h"
#include "support/mode.h"

namespace nvtest {
namespace {

using Progress = std::vector<uint64_t>;

// Each line "synced THREAD COUNT" is a promise.
void expect_promises_kept(const std::string& output, const Progress& found) {
  std::istringstream lines(output.substr(0, output.rfind('\n') + 1));
  size_t thread = 0;
  uint64_t count = 0;
  for (std::string word; lines >> word;) {
    if (word != "synced" || !(lines >> thread >> count)) continue;
    ASSERT_GE(found.at(thread), count) << "a sync was lost";
  }
}

Progress progress_in(const Result& check) {
  EXPECT_TRUE(ran_quietly(check));
  std::istringstream lines(check.out);
  return {std::istream_iterator<uint64_t>(lines), {}};
}

class MappedFileCrash : public MappedPolicyFixture {
 protected:
  MappedFileCrash() {
    // A short run then has many commits and truncations to be killed in.
    settings_["NVTHREADS_INTERVAL"] = "0.002";
    settings_["NVTHREADS_LOG_SIZE"] = "1M";
  }

  // The pauses wait for nothing: they move the kill away from the step that the test has just seen.
  std::string run_and_kill(const Command& command, const std::string& awaited) {
    Process process = command.start();
    EXPECT_TRUE(awaited.empty() || process.wait_for_output(awaited));
    std::this_thread::sleep_for(std::chrono::microseconds(random_() % 20'000));
    process.signal(SIGKILL);
    const Result result = process.wait();
    EXPECT_EQ(result.signal, SIGKILL) << result;
    EXPECT_THAT(process.left_behind(), testing::IsEmpty());
    return result.out;
  }

  // The file is recovered in turn by the command, by a reader, and by a writer that is itself killed.
  Progress kill_and_check(const std::string& program, const Arguments& work, int round) {
    const std::string output = run_and_kill(kept(program, work), round % 4 == 0 ? "synced" : "open");
    const Arguments check{"check", "data"};
    EXPECT_TRUE(round % 3 != 0 || tool({"recover", "store"}).ok());
    if (round % 3 == 1) run_and_kill(kept(program, work), "");
    const Progress found =
        progress_in((round % 3 == 0 ? native(program, check) : kept(program, check)).run());
    if (!HasFailure()) expect_promises_kept(output, found);
    for (size_t i = 0; i < std::min(found.size(), reached_.size()); ++i) EXPECT_GE(found[i], reached_[i]);
    return reached_ = found;
  }

  std::mt19937_64 random_{std::random_device()()};
  Progress reached_;
};

constexpr const char* kEndlessSteps = "1000000000";

// Half of the runs map only the start of the file, and reach the rest with pread and pwrite.
TEST_P(MappedFileCrash, TokyoCabinetOpensAndIsConsistentAfterEveryKill) {
  const int kills = soaking() ? 200 : 24;
  for (int round = 0; round < kills && !HasFailure(); ++round) {
    Arguments work{"work", "data", kEndlessSteps, round % 4 == 0 ? "50" : "0"};
    if (round / 4 % 2 == 0) work.emplace_back("200000");
    kill_and_check("tokyo", work, round);
  }
  EXPECT_THAT(reached_, testing::Contains(testing::Ge(50)));
}

TEST_P(MappedFileCrash, GrowingRemappingAndWritingCommitWithTheirRegion) {
  for (int round = 0; round < (soaking() ? 200 : 12) && !HasFailure(); ++round) {
    if (round == 6) settings_["NVTHREADS_SYNC"] = "unlock";
    kill_and_check("journal", {"threads", "data", kEndlessSteps}, round);
  }
  EXPECT_THAT(reached_, testing::Contains(testing::Gt(0)));
}

TEST_P(MappedFileCrash, ASingleThreadGetsAtomicMsync) {
  for (int round = 0; round < (soaking() ? 200 : 12) && !HasFailure(); ++round)
    EXPECT_EQ(kill_and_check("journal", {"alone", "data", kEndlessSteps}, round).at(0) % 4, 0);
  EXPECT_THAT(reached_, testing::Contains(testing::Gt(0)));
}

// The run takes the file, commits, writes it back at a close, takes it again, and writes it back at the exit.
TEST_P(MappedFileCrash, SurvivesPowerCutsInTheStoreAndTheFile) {
  namespace cli = nv::cli;
  const std::filesystem::path recording = dir_ / "recording";
  const std::filesystem::path cut = dir_ / "cut";
  cli::start_trace(recording, {});
  create_directory(cut);
  output_of(native("journal", {"threads", "recording/data", "3"}));
  cli::SimulatedStore store(recording / "store");
  cli::SimulatedFile file(false);
  file.load(recording / "data");
  const Arguments work{"sh", "-c", "exec \"$0\" threads recording/data 16 again >recording/output",
                       program_path("files/journal")};
  output_of(Command(dir_, work)
                .preload()
                .env(settings_)
                .env({{"NVTHREADS_FILES", "data"},
                      {"NVTHREADS_SIMULATION", "recording"},
                      {"NVTHREADS_STORE", "recording/store"}}));
  const std::string output = read_file(recording / "output");
  ASSERT_THAT(output, testing::HasSubstr("synced "));
  const cli::Trace trace(recording);
  std::vector<size_t> cuts{trace.size()};
  for (size_t i = 0; i < trace.size(); ++i) {
    if (trace[i].file == nv::store::kMappedFile) cuts.insert(cuts.end(), soaking() ? 50 : 2, i + 1);
  }
  ASSERT_GT(cuts.size(), 1) << "the file is not on the simulated medium";
  for (int i = 0; i < (soaking() ? 3000 : 50); ++i) cuts.push_back(trace.choose_cut(random_()));
  std::ranges::sort(cuts);
  for (size_t done = 0; const size_t position : cuts) {
    for (; done < position; ++done)
      trace[done].file == nv::store::kMappedFile ? file.apply(trace[done]) : store.apply(trace[done]);
    SCOPED_TRACE("before event " + std::to_string(position) + " of " + std::to_string(trace.size()));
    store.after_power_cut(random_()).save(cut / "store");
    cli::SimulatedFile after = file;
    after.cut_power(random_);
    after.save(cut / "data");
    const bool has_exited = position == trace.size();
    const Arguments check{"check", "cut/data"};
    const Progress found = progress_in(
        (has_exited ? native("journal", check) : kept("journal", check).env("NVTHREADS_STORE", "cut/store"))
            .run());
    ASSERT_FALSE(HasFailure());
    expect_promises_kept(output.substr(0, has_exited ? output.size() : trace[position].output_size), found);
  }
}

INSTANTIATE_TEST_SUITE_P(, MappedFileCrash, kMappedPolicies, name_of_mapped_policy);

using MappedFileControl = MappedFileCrash;

// Each kill is of a new database, and comes only once that has been made.
TEST_P(MappedFileControl, WithoutTheLibraryKillsCorruptTokyoCabinet) {
  int corrupt = 0;
  int kills = 0;
  for (; kills < 200 && (corrupt == 0 || soaking()); ++kills) {
    remove(dir_ / "data");
    run_and_kill(native("tokyo", {"work", "data", kEndlessSteps, "0"}), "open");
    // Some damage sends the reader round in circles. That is not counted, since it could be mere slowness.
    const Result check = native("tokyo", {"check", "data"}).run(std::chrono::seconds(2));
    if (check.out.starts_with("inconsistent: ")) ++corrupt;
  }
  std::cout << corrupt << " of " << kills << " kills left the database inconsistent\n";
  EXPECT_GT(corrupt, 0);
}

INSTANTIATE_TEST_SUITE_P(, MappedFileControl, testing::Values("auto"), name_of_mapped_policy);

}  // namespace
}  // namespace nvtest

// MPI ranks that recover together.
#include <sstream>

#include "support/process_tree.h"
#include "support/store_fixture.h"

namespace nvtest {
namespace {

namespace fs = std::filesystem;

class MpiHeat : public StoreFixture {
 protected:
  void SetUp() override {
    const fs::path missing = example_path("mpi/tools/missing");
    if (exists(missing)) GTEST_SKIP() << "no MPI compiler works:\n" << read_file(missing);
  }

  static std::map<std::string, std::string> local_settings() {
    std::istringstream lines(read_file(source_dir() / "tests/examples/mpi.env"));
    std::map<std::string, std::string> settings;
    for (std::string line; std::getline(lines, line);) {
      const size_t equals = line.find('=');
      if (!line.starts_with('#')) settings[line.substr(0, equals)] = line.substr(equals + 1);
    }
    return settings;
  }

  Command heat(long iterations, const std::string& stores = "heat.%r", int ranks = kRanks) const {
    return Command(dir_, {example_path("mpi/tools/mpirun"), "-n", std::to_string(ranks),
                          example_path("mpi/heat"), std::to_string(iterations)})
        .env("NVTHREADS_STORE", stores)
        .env(local_settings());
  }

  static std::string report_of(const Command& command) {
    const Result result = command.run();
    EXPECT_TRUE(result.ok()) << result;
    return result.out;
  }

  static std::string result_in(const std::string& report) { return report.substr(report.rfind("after ")); }

  static long start_of(int rank, const std::string& report) {
    const size_t line = report.find("rank " + std::to_string(rank) + " has ");
    return std::stol(report.substr(report.find("from ", line) + 5));
  }

  // The rank's first process, and not one of its threads.
  static pid_t find_rank(const Process& job, int rank) {
    for (const pid_t pid : job.descendants()) {
      const fs::path process = fs::path("/proc") / std::to_string(pid);
      if (read_file(process / "environ").find("_RANK=" + std::to_string(rank) + '\0') == std::string::npos)
        continue;
      const std::string status = read_file(process / "status");
      const std::string parent = std::to_string(std::stol(status.substr(status.find("PPid:") + 5)));
      if (read_file(fs::path("/proc") / parent / "comm") != "heat\n") return pid;
    }
    return 0;
  }

  static constexpr int kRanks = 3;
};

TEST_F(MpiHeat, AllRanksGoOnFromOneIterationAfterOneIsKilled) {
  Process job = heat(1'000'000'000).start();
  ASSERT_TRUE(job.wait_for_output("durable: 20\n")) << job.err();
  const pid_t victim = find_rank(job, 1);
  ASSERT_GT(victim, 0);
  ASSERT_TRUE(send_signal(victim, SIGKILL));
  const Result crash = job.wait();
  ASSERT_FALSE(crash.ok() || crash.timed_out) << crash;
  ASSERT_THAT(job.left_behind(), testing::IsEmpty());

  const long promised = std::stol(crash.out.substr(crash.out.rfind("durable: ") + 9));
  const std::string report = report_of(heat(promised + 30));
  EXPECT_GE(start_of(0, report), promised);
  for (int rank = 1; rank < kRanks; rank++) EXPECT_EQ(start_of(rank, report), start_of(0, report));
  EXPECT_EQ(result_in(report), result_in(report_of(heat(promised + 30, "undisturbed.%r"))));
}

// A kill seldom falls between the ranks' commits, so this makes the stores that it would leave.
TEST_F(MpiHeat, RanksThatAreAheadGoBack) {
  report_of(heat(4));
  ASSERT_TRUE(passed(tool({"backup", "heat.1", "behind"}).run()));
  report_of(heat(5));
  remove_tree(dir_ / "heat.1");
  fs::rename(dir_ / "behind", dir_ / "heat.1");

  const std::string report = report_of(heat(8));
  EXPECT_THAT(report, HasSubstr("rank 0 has 5 iterations, and goes on from 4\n"));
  EXPECT_THAT(report, HasSubstr("rank 1 has 4 iterations, and goes on from 4\n"));
  EXPECT_EQ(result_in(report), result_in(report_of(heat(8, "undisturbed.%r"))));
}

TEST_F(MpiHeat, RefusesStoresThatDoNotBelongTogether) {
  report_of(heat(4));
  EXPECT_THAT(heat(8, "heat.%r", 2).run().err, HasSubstr("another number of ranks"));
  remove_tree(dir_ / "heat.2");
  EXPECT_THAT(heat(8).run().err, HasSubstr("too far apart"));
}

}  // namespace
}  // namespace nvtest

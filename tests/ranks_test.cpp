// %r in paths, and MPI ranks that recover together.
#include "persistent/fixture.h"
#include "support/process_tree.h"

namespace nvtest {
namespace {

namespace fs = std::filesystem;

class RankInPath : public StoreFixture {
 protected:
  Command counter(const std::string& store) const {
    Command command = program({"counter"}).env("NVTHREADS_STORE", store);
    for (const char* variable : kVariables) command.unset_env(variable);
    return command;
  }

  // The first that is set counts.
  static constexpr const char* kVariables[] = {"OMPI_COMM_WORLD_RANK", "PMIX_RANK", "PMI_RANK",
                                               "SLURM_PROCID", "FLUX_TASK_RANK"};
};

TEST_F(RankInPath, ComesFromTheInnermostLauncher) {
  Command command = counter("store.%r");
  for (int rank = 4; rank >= 0; rank--) {
    EXPECT_EQ(output_of(command.env(kVariables[rank], std::to_string(rank))), "run 1\n");
    EXPECT_TRUE(exists(dir_ / ("store." + std::to_string(rank))));
  }
  EXPECT_EQ(output_of(counter("store.%r").env("PMI_RANK", "3")), "run 2\n");
}

TEST_F(RankInPath, GoesInEveryPathOfARun) {
  EXPECT_EQ(output_of(counter("%r/store%r")
                          .env({{"NVTHREADS_REPLICA", "replica.%r"},
                                {"NVTHREADS_STATS", "%r.json"},
                                {"PMI_RANK", "12"}})),
            "run 1\n");
  EXPECT_EQ(json_string(read_file(dir_ / "12.json"), "pages"), "private");
  EXPECT_TRUE(passed(
      tool({"check", "12/store12"}).env({{"NVTHREADS_REPLICA", "replica.%r"}, {"PMI_RANK", "12"}}).run()));
  EXPECT_EQ(counter("replica.12").run().out, "run 2\n");

  EXPECT_EQ(
      output_of(tool({"run", "--resume", "--store", "job.%r", "--output", "out.%r", "--", "echo", "done"})
                    .env("OMPI_COMM_WORLD_RANK", "5")),
      "");
  EXPECT_EQ(read_file(dir_ / "out.5"), "done\n");
}

TEST_F(RankInPath, IsRefusedIfThereIsNone) {
  EXPECT_TRUE(
      was_refused(counter("store.%r").run(), {"NVTHREADS_STORE", "store.%r", "no rank", "SLURM_PROCID"}));
  EXPECT_TRUE(
      was_refused(counter("store").env("NVTHREADS_STATS", "%r").run(), {"NVTHREADS_STATS", "no rank"}));
  EXPECT_TRUE(was_refused(counter("store.%r").env("PMI_RANK", "../1").run(), {"PMI_RANK", "not a rank"}));
  EXPECT_TRUE(fs::is_empty(dir_.path()));
}

TEST_F(RankInPath, LeavesOtherPercentSignsAlone) {
  EXPECT_EQ(output_of(counter("100%%s%R%")), "run 1\n");
  EXPECT_TRUE(exists(dir_ / "100%%s%R%"));
}

TEST_F(RankInPath, LeavesNamesThatExistAlone) {
  ASSERT_EQ(output_of(counter("store")), "run 1\n");
  fs::create_directory(dir_ / "90%reads");
  fs::rename(store_, dir_ / "90%reads/old%r");
  EXPECT_EQ(output_of(counter("90%reads/old%r")), "run 2\n");
  EXPECT_EQ(output_of(counter("90%reads/old%r").env("PMI_RANK", "1")), "run 3\n");
  EXPECT_EQ(output_of(counter("90%reads/new%r").env("PMI_RANK", "1")), "run 1\n");
  EXPECT_TRUE(exists(dir_ / "90%reads/new1"));
}

class MpiHeat : public StoreFixture {
 protected:
  // MPICH is kept to this machine.
  Command heat(long iterations, const std::string& stores = "heat.%r", int ranks = kRanks) const {
    return Command(dir_, {"mpirun", "-n", std::to_string(ranks), example_path("mpi/heat"),
                          std::to_string(iterations)})
        .env({{"NVTHREADS_STORE", stores}, {"HYDRA_IFACE", "lo"}, {"UCX_TLS", "self,sm"}});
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
      if (read_file(process / "environ").find("PMI_RANK=" + std::to_string(rank) + '\0') == std::string::npos)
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

// %r in paths.
#include "support/store_fixture.h"

namespace nvtest {
namespace {

namespace fs = std::filesystem;

class RankInPath : public StoreFixture {
 protected:
  Command counter(const std::string& store) const {
    Command command = program({"api/counter"}).env("NVTHREADS_STORE", store);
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
  EXPECT_EQ(json_string(read_file(dir_ / "12.json"), "pages"), "tracked");
  EXPECT_TRUE(passed(
      tool({"check", "12/store12"}).env({{"NVTHREADS_REPLICA", "replica.%r"}, {"PMI_RANK", "12"}}).run()));
  EXPECT_EQ(counter("replica.12").run().out, "run 2\n");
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

}  // namespace
}  // namespace nvtest

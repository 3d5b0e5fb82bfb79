// Each experiment runs at its small size with checked results, and the driver notices wrong ones. Nothing
// here depends on speed.
#include "support/features.h"
#include "support/mode.h"
#include "support/store_fixture.h"

namespace nvtest {
namespace {

namespace fs = std::filesystem;
using testing::AllOf;
using testing::ContainsRegex;
using testing::Each;
using testing::Not;

// The rest of a line of the goals, after its configuration: the verdict, and our durability.
const std::string kGoalOfAnAtomicStore = "([^|]+[|]){2} (met|missed)([^|]+[|]){3} atomic";

class Experiments : public testing::Test {
 protected:
  // A copy, because an ordinary user may not be able to read the checkout.
  Experiments() {
    for (const char* part : {"run", "harness", "suites", "experiments"})
      fs::copy(source_dir() / "bench" / part, dir_ / part,
               fs::copy_options::recursive | fs::copy_options::copy_symlinks);
  }

  // Both media are the test's own directory, so that nothing is left elsewhere.
  Command driver(const std::string& experiment, const fs::path& build = build_dir()) const {
    return {dir_,
            {"experiments/run", experiment, "--size=small", "--no-plot", "--build", build / "",
             "--output=out", "--tmpfs=."}};
  }

  // The report, of a run that must succeed.
  std::string report_of(const Command& command) const {
    const Result result = command.run();
    EXPECT_TRUE(result.ok()) << result;
    return read_file(dir_ / "out/report.md");
  }

  // One member of every cell in the raw results.
  std::vector<std::string> of_each_cell(const std::string& member) const {
    const std::string results = read_file(dir_ / "out/results.json");
    std::vector<std::string> values;
    for (size_t i = 0, cells = json_size(results, "cells"); i < cells; ++i) {
      values.push_back(json_string(results, "cells/" + std::to_string(i) + "/" + member));
    }
    EXPECT_THAT(values, Not(testing::IsEmpty()));
    return values;
  }

  // A build directory in which shell commands stand in for the two programs of some work.
  fs::path fake_build(const std::string& work, const std::string& native, const std::string& ours) const {
    const fs::path programs = dir_ / "fake/bench/experiments";
    fs::create_directories(programs);
    for (const auto& [memory, script] : {std::pair{"-native", native}, {"-nvthreads", ours}}) {
      write_file(programs / (work + memory), "#!/bin/sh\n" + script + "\n");
      fs::permissions(programs / (work + memory), fs::perms::owner_all);
    }
    return dir_ / "fake";
  }

  static std::string reporting(const std::string& digest) {
    return R"(echo '{"seconds": 1, "operations": 100, "digest": ")" + digest + R"("}')";
  }

  static void expect_failure(const Command& command, const std::string& reason) {
    const Result result = command.run();
    EXPECT_EQ(result.exit_code, 1) << result;
    EXPECT_THAT(result.out, AllOf(HasSubstr("FAILED"), HasSubstr(reason)));
  }

  const TempDir dir_;
};

TEST_F(Experiments, DensityAgreesWithNativeWhenSparseAndWhenDense) {
  EXPECT_THAT(report_of(driver("density")), AllOf(HasSubstr("| 5% |"), HasSubstr("| 100% |")));
  EXPECT_THAT(of_each_cell("status"), Each("checked"));
}

TEST_F(Experiments, DelayAgreesWithNativeOnBothMedia) {
  EXPECT_THAT(report_of(driver("delay")), AllOf(HasSubstr("50 µs"), HasSubstr("private, disk")));
  EXPECT_THAT(of_each_cell("status"), Each("checked"));
}

TEST_F(Experiments, PageRankIsTheSameForAnyThreadsAndRepetition) {
  EXPECT_THAT(report_of(driver("pagerank").arg("--repeats=2")), ContainsRegex(R"(\[[0-9.]+, [0-9.]+\])"));
  EXPECT_THAT(of_each_cell("status"), Each("checked"));
  const std::vector<std::string> digests = of_each_cell("samples/1/digest");
  EXPECT_THAT(digests, Each(digests.at(0)));
}

TEST_F(Experiments, KmeansRunsOnlyTheIterationsThatWereLeft) {
  EXPECT_THAT(report_of(driver("recovery")), AllOf(ContainsRegex(R"(private, recover[ |0-9.]+\| 90 \|)"),
                                                   ContainsRegex(R"(private, recover[ |0-9.]+\| 10 \|)")));
}

TEST_F(Experiments, KmeansIsResumedWithEachIterationPrintedOnce) {
  SKIP_WITHOUT_FEATURE("resume");
  EXPECT_THAT(report_of(driver("resume")), HasSubstr("| killed at 50% |"));
  EXPECT_THAT(of_each_cell("status"), Each("checked"));
}

// Whether the peers are installed must not matter here.
TEST_F(Experiments, AJobIsRestartedAndEachGoalIsListed) {
  SKIP_WITHOUT_FEATURE("resume");
  const std::string report = report_of(driver("jobs").arg("--only=5%").env("PATH", "/nowhere"));
  EXPECT_THAT(of_each_cell("status"), testing::ElementsAre("checked", "checked", "checked"));
  EXPECT_THAT(report, AllOf(HasSubstr("DMTCP is missing (no dmtcp_launch on PATH); CRIU is missing"),
                            ContainsRegex("checksums . longest stall . – . no peer . – . 0.1 . [0-9.]+ s"),
                            ContainsRegex("resume . run time . native . (met|missed)")));
}

TEST_F(Experiments, TokyoCabinetsRecordsSurviveAKillOnEverySide) {
  EXPECT_THAT(report_of(driver("tokyo")),
              AllOf(HasSubstr("tcbdbsync, disk"), HasSubstr("transaction, tmpfs"), HasSubstr("4096 bytes")));
  EXPECT_THAT(of_each_cell("status"), Each("checked"));
}

TEST_F(Experiments, ThePeersHoldTheSameDataAndEachGoalHasAVerdict) {
  const std::string report = report_of(driver("peers"));
  EXPECT_THAT(of_each_cell("status"), Each("checked"));
  for (const std::string goal :
       {"hot page . private", "MiB . shared", "MiB . private", "1 thread . private", "8 threads . private"})
    EXPECT_THAT(report, ContainsRegex(goal + kGoalOfAnAtomicStore));
  EXPECT_THAT(report, ContainsRegex("MiB . declared" + kGoalOfAnAtomicStore));
  EXPECT_THAT(report, AllOf(ContainsRegex("libpmemobj . (met|missed)([^|]+[|]){4} atomic"),
                            ContainsRegex("LMDB . (met|missed)([^|]+[|]){4} atomic")));
}

TEST_F(Experiments, EachUpdateByPlainStoresHasAGoalAndAFigureForBothPolicies) {
  const std::string report = report_of(driver("updates"));
  EXPECT_THAT(of_each_cell("status"), Each("checked"));
  const std::string figures = " . (met|missed)[^|]+([|] [0-9.]+ ){2}";
  for (const std::string row : {"MiB . time over libpmemobj's . ≤ 0.5", "hash table[^≤]+≤ 0.7",
                                "tree[^≤]+≤ 0.7", "hot page[^≤]+≤ 0.3", "volatile std::map's . ≤ 2"})
    EXPECT_THAT(report, ContainsRegex(row + figures));
  EXPECT_THAT(report, ContainsRegex("one thread's . ≥ 1.8" + figures + "[|] [0-9.]+ "));
  // With private pages, each commit takes the log's lock and lets go of it.
  EXPECT_THAT(report, AllOf(ContainsRegex(R"(private, pmem( \| [0-9]+){2} \| ([2-9]|[1-9][0-9]+)\.)"),
                            ContainsRegex(R"(native( \| [0-9]+){2} \| 0\.[01])")));
}

TEST_F(Experiments, TheHeadlineHasEachGoalBesideItsPeer) {
  SKIP_WITHOUT_FEATURE("spaces");
  const std::string report = report_of(driver("headline").arg("--programs=pca,xz").arg("--work-dir=work"));
  EXPECT_THAT(of_each_cell("status"), Each("checked"));
  for (const std::string goal :
       {"look-alikes[^|]+. tracked . native . 1.2, worst 2",
        "look-alikes[^|]+. private . native . 1.25, worst 2.5",
        "look-alikes[^|]+. shared . native . 1.08, worst 1.4", "tools[^|]+. tracked . native . 1.5",
        "tools[^|]+. shared . native . 1.1", "group commit . shared, pmem . libpmemobj . 0.25",
        "tracked, disk . LMDB . 0.667", "1 store . tracked, pmem . remap . 1", "default . dd . 3",
        "default . cat . 1.5", "libpmemobj's . ≤ 0.5"})
    EXPECT_THAT(report, ContainsRegex(goal + " . (met|missed)"));
  // The last columns are the CPU time and the memory, which so brief a run may have no sample of.
  for (const std::string peer : {"libpmemobj", "LMDB", "remap", "dd", "cat"})
    EXPECT_THAT(report, ContainsRegex("[|] " + peer + " [|][^\n]* – [|] [0-9.]+ [|] [^|]+[|]\n"));
}

TEST_F(Experiments, MemcachedGivesTheSameRepliesUnderAnAuditedPolicy) {
  SKIP_WITHOUT_FEATURE("views");
  EXPECT_THAT(report_of(driver("memcached").arg("--only=64")),
              AllOf(HasSubstr("| Over native | Over none |"),
                    ContainsRegex(R"(views \| [1-9][0-9]* \| [0-9]+ \| [0-9.]+ \| [0-9.]+ \|)")));
  EXPECT_THAT(of_each_cell("status"), Each("checked"));
}

TEST_F(Experiments, SpacesHoldWhatRemappedMemoryDoesAndSurviveAKill) {
  SKIP_WITHOUT_FEATURE("spaces");
  EXPECT_THAT(report_of(driver("spaces")), AllOf(ContainsRegex("no writes . private" + kGoalOfAnAtomicStore),
                                                 HasSubstr("| GUPS, 64 nvwrites |"), HasSubstr("| STREAM |"),
                                                 HasSubstr("| recovery, all read |")));
  EXPECT_THAT(of_each_cell("status"), Each("checked"));
}

TEST_F(Experiments, PoolsGiveTheNativeRepliesAndEachGoalHasAVerdict) {
  SKIP_WITHOUT_FEATURE("spaces");
  EXPECT_THAT(report_of(driver("pools")), AllOf(ContainsRegex("without keys . 8 MiB . 1 MiB . (met|missed)"),
                                                ContainsRegex("nvwrite, batches of 16 . (met|missed)")));
  EXPECT_THAT(of_each_cell("status"), Each("checked"));
}

TEST_F(Experiments, EachLevelOfSafetyReadsTheNativeRecords) {
  EXPECT_THAT(report_of(driver("safety").arg("--only=nvwrite")),
              AllOf(HasSubstr("| p99.9 (µs) | Store (MiB) |"),
                    ContainsRegex("churn . replica . checks . (met|missed)")));
  EXPECT_THAT(of_each_cell("status"), Each("checked"));
}

// The program has 64 descriptors, and fails if a word is wrong after its crash.
TEST_F(Experiments, ManyObjectsNeedFewDescriptors) {
  EXPECT_THAT(report_of(driver("scale").arg(soaking() ? "1048576" : "30000").arg("1024")),
              HasSubstr("opening"));
  EXPECT_THAT(of_each_cell("status"), testing::ElementsAre("checked", "checked"));
}

TEST_F(Experiments, AWriterAndItsReadersCheckTheirWordsBesideSnapshots) {
  SKIP_WITHOUT_FEATURE("readers");
  EXPECT_THAT(report_of(driver("snapshots")),
              AllOf(ContainsRegex("snapshot . copy . (met|missed)"), HasSubstr("A power cut loses")));
  EXPECT_THAT(of_each_cell("status"), Each("checked"));
}

TEST_F(Experiments, AMappedFileHoldsEveryUpdate) {
  SKIP_WITHOUT_FEATURE("files");
  EXPECT_THAT(report_of(driver("files").arg("--only=sync")), HasSubstr("private"));
  EXPECT_THAT(of_each_cell("status"), Each("checked"));
}

TEST_F(Experiments, AWrongResultIsAFailure) {
  expect_failure(driver("density", fake_build("density", reporting("1"), reporting("2"))), "wrong result");
}

TEST_F(Experiments, AMessageFromTheLibraryIsAFailure) {
  const std::string warns = reporting("1") + "; echo 'nvthreads: a race' >&2";
  expect_failure(driver("density", fake_build("density", reporting("1"), warns)), "a race");
}

TEST_F(Experiments, StartingAgainDoesNotPassForRecovery) {
  const std::string forgets = R"(case "$*" in *kill_at*) kill -KILL $$;; esac; )" + reporting("1");
  expect_failure(driver("recovery", fake_build("kmeans", reporting("1"), forgets)), "recovered 0 iterations");
}

TEST_F(Experiments, TerminationEndsTheMeasuredProgram) {
  const std::string hangs = R"(: >"$STARTED"; exec sleep 1000)";
  Process process =
      driver("density", fake_build("density", hangs, hangs)).env("STARTED", dir_ / "started").start();
  ASSERT_TRUE(eventually([&] { return exists(dir_ / "started"); })) << process.err();
  process.signal(SIGTERM);
  EXPECT_EQ(process.wait().exit_code, 130);
  EXPECT_THAT(process.left_behind(), testing::IsEmpty());
}

TEST_F(Experiments, AMissingProgramNamesTheCommandThatBuildsIt) {
  const Result result = driver("tokyo", dir_ / "nothing").run();
  EXPECT_EQ(result.exit_code, 2) << result;
  EXPECT_THAT(result.err, HasSubstr("make bench-tokyo"));
}

}  // namespace
}  // namespace nvtest

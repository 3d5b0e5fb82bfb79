// The benchmark harness runs every program in every configuration, and notices what goes wrong. Nothing here
// depends on speed.
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <csignal>

#include "support/command.h"
#include "support/features.h"
#include "support/json.h"
#include "support/paths.h"

namespace nvtest {
namespace {

namespace fs = std::filesystem;
using testing::AllOf;
using testing::ContainsRegex;
using testing::HasSubstr;
using testing::Not;

class Bench : public testing::Test {
 protected:
  // A copy, because an ordinary user may not be able to read the checkout.
  Bench() {
    for (const char* part : {"run", "harness", "suites", "experiments"})
      fs::copy(source_dir() / "bench" / part, dir_ / part,
               fs::copy_options::recursive | fs::copy_options::copy_symlinks);
  }

  Command harness(Arguments flags) const {
    flags.insert(flags.begin(), dir_ / "run");
    return {dir_, flags};
  }

  // Later flags override these.
  Command bench(Arguments flags) const {
    flags.insert(flags.begin(),
                 {"--build", build_dir() / "", "--work-dir=work", "--nvm-dir=work", "--output=out",
                  "--size=small", "--threads=2", "--repetitions=1", "--no-plots"});
    return harness(flags);
  }

  std::string results() const { return read_file(dir_ / "out/results.json"); }
  std::string report() const { return read_file(dir_ / "out/report.md"); }

  void create(const fs::path& name, const std::string& content) const {
    fs::create_directories((dir_ / name).parent_path());
    write_file(dir_ / name, content);
  }

  void create_script(const fs::path& name, const std::string& body) const {
    create(name, "#!/bin/sh\n" + body + "\n");
    fs::permissions(dir_ / name, static_cast<fs::perms>(0755));
  }

  // A rival whose library runs `statements` before main.
  void create_rival(const std::string& statements, const std::string& more_keys = "") const {
    create("rival.c",
           "#include <stdio.h>\n#include <stdlib.h>\n#include <unistd.h>\n"
           "__attribute__((constructor)) static void start(void) {" +
               statements + "}\n");
    const Result built = Command(dir_, {"cc", "-shared", "-fPIC", "rival.c", "-o", "rival.so"}).run();
    ASSERT_TRUE(built.ok()) << built;
    create("rival.toml", "name = 'other'\nlibrary = 'rival.so'\ndurability = 'hearsay'\n" + more_keys);
  }

  Command against_rival(const std::string& program) const {
    return bench({"--configs=native", "--rival=rival.toml", "--programs", program});
  }

  // A PARSEC package whose program is `script`, and whose input archive holds in.txt.
  void create_parsec_package(const std::string& name, const std::string& script) const {
    const fs::path package = "parsec/pkgs/apps/" + name;
    create(package / "parsec/simsmall.runconf",
           "#!/bin/bash\nrun_exec=\"bin/price\"\nrun_args=\"-t ${NTHREADS} in.txt 'two words'\"\n");
    create_script(package / "inst/amd64-linux.gcc-pthreads/bin/price", script);
    create(package / "inputs/in.txt", "options\n");
    const Command tar(
        dir_, {"tar", "cf", package / "inputs/input_simsmall.tar", "-C", package / "inputs", "in.txt"});
    ASSERT_TRUE(tar.run().ok());
  }

  Command parsec(const std::string& program) const {
    return bench({"--parsec=parsec", "--configs=native", "--programs", program});
  }

  // A real suite's program, whose only thread starts after 0.3 s.
  Command late_worker() const {
    create_parsec_package("blackscholes", R"(exec "$WORKER")");
    create("worker.c",
           "#include <pthread.h>\n#include <stdio.h>\n#include <stdlib.h>\n#include <unistd.h>\n"
           "static void* work(void* block) { *(int*)block = 7; return 0; }\n"
           "int main(void) { pthread_t thread; int* block = malloc(sizeof *block); usleep(300000);\n"
           "  pthread_create(&thread, 0, work, block); pthread_join(thread, 0);\n"
           "  fprintf(fopen(\"prices.txt\", \"w\"), \"%d\", *block); }\n");
    EXPECT_TRUE(Command(dir_, {"cc", "-pthread", "worker.c", "-o", "worker"}).run().ok());
    return parsec("blackscholes").env("WORKER", dir_ / "worker");
  }

  // The harness, but no program runs. A command's runs take their seconds in turn from the list `times`,
  // and nothing else moves the clock.
  Command with_scripted_times(const std::string& times, Arguments flags) const {
    if (!exists(dir_ / "real")) fs::rename(dir_ / "run", dir_ / "real");
    create_script("run", R"(exec /usr/bin/python3 - "$@" <<'END'
import collections, json, os, pathlib, runpy, time
from harness import process
runs, clock = collections.Counter(), [0]
time.monotonic = lambda: sum(clock)
def run(launch):
    passes, is_preloaded = int([*launch.arguments, 1][5]), "LD_PRELOAD" in launch.environment
    name, command = pathlib.Path(launch.arguments[0]).name, (is_preloaded, *launch.arguments)
    times = )" + times + R"(
    clock.append(times[runs[command] % len(times)])
    runs[command] += 1
    if sum(clock) > launch.deadline:
        raise process.OutOfTimeError
    launch.stdout.touch()
    launch.stderr.touch()
    counts = {"commits": 1, "log_bytes": 1, "longest_gap_ns": 1e9 * float(os.environ.get("GAP", 1))}
    pathlib.Path(launch.environment.get("NVTHREADS_STATS", os.devnull)).write_text(json.dumps(counts))
    return process.Outcome(clock[-1], 1, None, True)
process.run = run
runpy.run_path("real", run_name="__main__")
END)");
    flags.insert(flags.begin(), "--programs=pca");
    return bench(flags);
  }

  static void expect_failure(const Command& command, const std::string& text) {
    const Result result = command.run();
    EXPECT_EQ(result.exit_code, 1) << result;
    EXPECT_THAT(result.out, HasSubstr(text));
  }

  static void expect_usage_error(const Command& command, const std::string& text) {
    const Result result = command.run();
    EXPECT_EQ(result.exit_code, 2) << result;
    EXPECT_THAT(result.err, AllOf(HasSubstr("bench/run: "), HasSubstr(text), Not(HasSubstr("Traceback"))));
  }

  const TempDir dir_;
};

TEST_F(Bench, AllFourteenProgramsAgreeWithNativeInEveryConfiguration) {
  SKIP_WITHOUT_FEATURE("views");
  SKIP_WITHOUT_FEATURE("resume");
  const Result result = bench({}).run(std::chrono::seconds(180));
  ASSERT_TRUE(result.ok()) << result;

  const std::string json = results();
  const Arguments policies = {"", "none", "tracked", "private", "shared", "private", "none", "shared"};
  ASSERT_EQ(json_size(json, "cells"), 14 * policies.size());
  for (size_t index = 0; index < 14 * policies.size(); index++) {
    const std::string cell = "cells/" + std::to_string(index) + "/";
    const std::string program = json_string(json, cell + "work/label");
    const std::string& policy = policies[index % policies.size()];
    SCOPED_TRACE(program + " " + json_string(json, cell + "configuration"));
    const bool excused = program == "canneal" && policy == "private";
    EXPECT_EQ(json_bool(json, cell + "breaks_contract"), excused);
    if (excused) continue;
    EXPECT_EQ(json_size(json, cell + "samples"), 1U);
    if (policy.empty()) continue;
    EXPECT_EQ(json_string(json, cell + "statistics/pages"), policy);
    EXPECT_EQ(json_integer(json, cell + "statistics/log_bytes") > 0, policy != "none");
  }
  EXPECT_EQ(json_string(json, "cells/5/statistics/medium"), "pmem");
  EXPECT_THAT(report(), AllOf(HasSubstr("they are not PARSEC"), HasSubstr("they are not Phoenix"),
                              HasSubstr("compare-and-swap"), HasSubstr("geometric mean ≤ 1.25×")));
}

TEST_F(Bench, ViewsAreAuditedThenEnforcedAndComparedWithNone) {
  SKIP_WITHOUT_FEATURE("views");
  create_parsec_package("blackscholes",
                        R"(echo "${NVTHREADS_VIEWS:-off}" >>"$LOG"; exec "$WORKER" >prices.txt)");
  create("worker.c",
         "#include <pthread.h>\n#include <stdio.h>\n#include <stdlib.h>\n"
         "static void* work(void* block) { *(int*)block = 7; return 0; }\n"
         "int main(void) { pthread_t thread; int* block = malloc(sizeof *block);\n"
         "  pthread_create(&thread, 0, work, block); pthread_join(thread, 0); printf(\"%d\", *block); }\n");
  ASSERT_TRUE(Command(dir_, {"cc", "-pthread", "worker.c", "-o", "worker"}).run().ok());
  const Result result = parsec("blackscholes")
                            .arg("--configs=views")
                            .env({{"LOG", dir_ / "log"}, {"WORKER", dir_ / "worker"}})
                            .run();
  ASSERT_TRUE(result.ok()) << result;

  // The second audit finds nothing new.
  EXPECT_EQ(read_file(dir_ / "log"), "off\noff\naudit\naudit\nauto\n");
  ASSERT_EQ(json_size(results(), "cells/2/shared_sites"), 1U);
  EXPECT_THAT(json_string(results(), "cells/2/shared_sites/0"), testing::StartsWith("worker@"));
  EXPECT_THAT(result.out, AllOf(ContainsRegex("1.01× none +[0-9.]+× +(met|missed)"),
                                ContainsRegex("1.0207× native[^0-9]+[0-9.]+× +(met|missed)")));
  EXPECT_THAT(report(), AllOf(HasSubstr("views over none"), Not(HasSubstr("nvthreads: audit"))));
}

TEST_F(Bench, ABaselineRunsBesideThisBuildAndTheyTakeTurns) {
  create_parsec_package("blackscholes",
                        R"(echo "${LD_PRELOAD:-native}" >>"$LOG"; exec cat in.txt >prices.txt)");
  fs::create_directory(dir_ / "old");
  fs::create_directory_symlink(build_dir() / "lib", dir_ / "old/lib");
  const Result result = bench({"--parsec=parsec", "--programs=blackscholes", "--configs=none",
                               "--baseline=old", "--repetitions=2"})
                            .env("LOG", dir_ / "log")
                            .run();
  ASSERT_TRUE(result.ok()) << result;

  const std::string ours = (build_dir() / "lib/libnvthreads.so").string() + "\n";
  const std::string old = (dir_ / "old/lib/libnvthreads.so").string() + "\n";
  EXPECT_EQ(read_file(dir_ / "log"), "native\n" + ours + old + old + ours + "native\n");
  EXPECT_THAT(result.out, ContainsRegex(R"(none +parsec/blackscholes.* [0-9.]+ \[[0-9.]+, [0-9.]+\])"));
  expect_usage_error(bench({"--baseline=nowhere"}), "nowhere/lib/libnvthreads.so does not exist");
}

TEST_F(Bench, WhatNeedsAMissingFeatureIsNotOffered) {
  create("lean/bench/features", "resume\n");
  expect_usage_error(harness({"--build=lean", "--configs=views"}),
                     "is not one of native, none, tracked, private, shared, paper, resume");
  expect_usage_error(harness({"pools", "--build=lean"}), "'pools' is not one of");
  EXPECT_THAT(harness({"safety", "--build=lean", "--list"}).run().out,
              AllOf(HasSubstr("replica"), Not(HasSubstr("checked build"))));
}

TEST_F(Bench, TheOutputOfAnAuditIsCheckedToo) {
  SKIP_WITHOUT_FEATURE("views");
  create_parsec_package("blackscholes",
                        R"([ "$NVTHREADS_VIEWS" = audit ] && echo odd; exec cat in.txt >prices.txt)");
  expect_failure(parsec("blackscholes").arg("--configs=views"), "views, 2 threads: wrong output");
}

TEST_F(Bench, TheToolsRunOnAGivenFile) {
  // Enough for each of them to start threads.
  std::string text;
  for (int line = 0; line < 50000; line++) text += "pear\napple\nquince\n";
  create("text", text);
  const Result result = bench({"--suites=tools", "--tools-input=text", "--configs=private"}).run();
  ASSERT_TRUE(result.ok()) << result;
  EXPECT_EQ(json_size(results(), "cells"), 10U);
}

TEST_F(Bench, ARunThatLogsNothingFails) {
  create_parsec_package("blackscholes", "exec cat in.txt >prices.txt");
  expect_failure(parsec("blackscholes").arg("--configs=private"), "private, 2 threads: it logged nothing");
}

TEST_F(Bench, EachTimedRunSaysWhatAKillWouldHaveLost) {
  SKIP_WITHOUT_FEATURE("resume");
  const Result result = late_worker().arg("--configs=private,shared,resume").run();
  ASSERT_TRUE(result.ok()) << result;
  for (const std::string cell : {"cells/1/", "cells/2/"}) {
    EXPECT_GE(json_integer(results(), cell + "statistics/longest_gap_ns"), 300'000'000);
    EXPECT_GT(json_integer(results(), cell + "samples/0/figures/log_bytes"), 0);
  }
  EXPECT_THAT(result.out,
              AllOf(ContainsRegex("Wall time +Worst +CPU time +Memory"),
                    ContainsRegex("private +native +unreleased writes; no commit for [0-9.]+ s of"),
                    ContainsRegex("shared +native +up to [0-9.]+ s of"),
                    ContainsRegex("resume +native +up to [0-9.]+ s of")));
}

TEST_F(Bench, ARunTooShortForPeriodicCommitsIsLeftOutOfTheMean) {
  const Result result = late_worker().arg("--configs=private,shared").arg("--seconds=1000").run();
  ASSERT_TRUE(result.ok()) << result;
  ASSERT_EQ(json_size(results(), "cells"), 4U);
  EXPECT_EQ(json_string(results(), "cells/3/settings/NVTHREADS_INTERVAL"), "1");
  EXPECT_THAT(report(), AllOf(ContainsRegex("private . native [^\n]* 1 of 1 "),
                              ContainsRegex("shared . native [^\n]* 0 of 1 "), HasSubstr("ran too briefly"),
                              HasSubstr("≤ 1.25×"), Not(HasSubstr("≤ 1.08×"))));
}

TEST_F(Bench, EachOfOurProgramsRepeatsItsWorkExactly) {
  for (const char* suite : {"phoenix", "parsec"}) {
    for (const fs::path& program : fs::directory_iterator(build_dir() / "bench" / suite)) {
      ASSERT_TRUE(Command(dir_, {program, "prepare", "small", "."}).run().ok()) << program;
      const Result once = Command(dir_, {program, "run", "small", ".", "2"}).run();
      ASSERT_TRUE(once.ok()) << once;
      EXPECT_EQ(Command(dir_, {program, "run", "small", ".", "2", "2"}).run().out, once.out + once.out);
    }
  }
}

TEST_F(Bench, ALongRunHasAsManyPassesAsItNeeds) {
  const Result result = with_scripted_times("[passes / 3]", {"--configs=shared", "--seconds=10"}).run();
  ASSERT_TRUE(result.ok()) << result;
  // 10 s and its margin, at a third of a second each.
  for (const std::string cell : {"cells/0/", "cells/1/"}) {
    EXPECT_EQ(json_integer(results(), cell + "samples/0/operations"), 35);
    EXPECT_THAT(json_string(results(), cell + "command"), testing::EndsWith(" 2 35"));
  }
  EXPECT_THAT(result.out, Not(HasSubstr("too briefly")));
}

TEST_F(Bench, ALongRunWithoutACommitFails) {
  expect_failure(with_scripted_times("[13]", {"--configs=shared", "--seconds=10"}).env("GAP", "12.5"),
                 "it committed nothing for 12.5 of its 13.0 s");
}

TEST_F(Bench, RoundsGoOnUntilTheMeanIsPreciseOrTheTimeIsUp) {
  // The ratios are 1.1 and 1 in turn, whose interval is 3.03% after 13 rounds and 2.89% after 14.
  const std::string times = "[1, 1.1] if is_preloaded else [1]";
  const Result precise = with_scripted_times(times, {"--configs=private", "--precision=3"}).run();
  EXPECT_THAT(precise.out, HasSubstr("Each figure is within 3%")) << precise;
  EXPECT_EQ(json_size(results(), "cells/1/samples"), 14U);

  const Result hurried =
      with_scripted_times(times, {"--configs=private", "--precision=3", "--minutes=0.12"}).run();
  EXPECT_THAT(hurried.out, ContainsRegex("NOT WITHIN 3%: our 14 [^\n]*private over native")) << hurried;
  EXPECT_EQ(json_size(results(), "cells/1/samples"), 3U);
}

TEST_F(Bench, ARoundThatTheDeadlineCutsIsDroppedAndIsNoFailure) {
  const Result cut =
      with_scripted_times("[1, 99] if name == 'pca' and not is_preloaded else [1]",
                          {"--configs=private", "--programs=pca,kmeans", "--repetitions=5", "--minutes=1"})
          .run();
  ASSERT_TRUE(cut.ok()) << cut;
  EXPECT_EQ(json_size(results(), "cells/1/samples"), 2U);
  EXPECT_EQ(json_size(results(), "cells/3/samples"), 1U);
  EXPECT_THAT(cut.out, AllOf(HasSubstr("2 of 2"), HasSubstr("ran out of --minutes")));
}

TEST_F(Bench, TheDeadlineEndsARun) {
  create_parsec_package("blackscholes", "exec sleep 1000");
  expect_usage_error(parsec("blackscholes").arg("--minutes=0.02"), "ended before anything was measured");
}

TEST_F(Bench, TheWiderIntervalGetsMoreOfTheTime) {
  // Both rows' rounds take about two seconds.
  const Result result =
      with_scripted_times(
          "[1] if not is_preloaded else [0.5, 1.5] if launch.arguments[4] == '1' else [0.95, 1.05]",
          {"--configs=private", "--threads=1,2", "--precision=0.1", "--minutes=2"})
          .run();
  ASSERT_TRUE(result.ok()) << result;
  EXPECT_GT(json_size(results(), "cells/1/samples"), 2 * json_size(results(), "cells/3/samples"));
}

TEST_F(Bench, TheReportAndItsPlotsAreMadeAgainFromTheResults) {
  const Result measured =
      bench({"--programs=pca", "--configs=none", "--threads=1,2", "--repetitions=2"}).run();
  ASSERT_TRUE(measured.ok()) << measured;
  const std::string first = report();
  fs::remove(dir_ / "out/report.md");
  EXPECT_EQ(harness({"--report=out/results.json", "--no-plots"}).run().out, measured.out);
  EXPECT_EQ(report(), first);

  // -S hides the installed packages.
  ASSERT_TRUE(Command(dir_, {"/usr/bin/python3", "-S", "run", "--report=out/results.json"}).run().ok());
  EXPECT_THAT(report(), HasSubstr("Plots need matplotlib"));

  const Result plotted = harness({"--report=out/results.json"}).run();
  ASSERT_TRUE(plotted.ok()) << plotted;
  EXPECT_THAT(read_file(dir_ / "out/phoenix-like-2.svg"), HasSubstr("pca"));
  EXPECT_THAT(read_file(dir_ / "out/phoenix-like-scaling.svg"), HasSubstr("threads"));
}

TEST_F(Bench, RatiosArePairedAndHaveIntervals) {
  // The ratios are 1, 2 and 4, whose logarithms have a standard error of ln 2 / sqrt 3.
  const char* script = "from harness import stats; print(stats.ratio([1, 20, 400], [1, 10, 100]).format())";
  EXPECT_EQ(Command(dir_, {"/usr/bin/python3", "-c", script}).run().out, "2.00 [0.36, 11.19]\n");
}

TEST_F(Bench, TheIntervalOfAMeanHoldsTheTruthWithFewRounds) {
  create("cover.py", R"(
import random
from harness import stats
random.seed(1)
for counts, common in ([1] * 14, 0), ([1, 2] * 7, 0), ([2] * 14, 0), ([2] * 5, 0), ([4] * 14, 0.02):
    held = widths = 0
    for _ in range(300):
        rounds = [random.gauss(0, common) for _ in range(4)]
        rows = [[random.lognormvariate(each, 0.05 + row / 100) for each in rounds[:count]]
                for row, count in enumerate(counts)]
        mean = stats.mean_of_rows(rows)
        held += mean.interval[0] <= 1 <= mean.interval[1]
        widths += mean.margin
    assert held >= 0.92 * 300 and widths < 0.2 * 300, (counts, held, widths)
)");
  const Result result = Command(dir_, {"/usr/bin/python3", "cover.py"}).run();
  EXPECT_TRUE(result.ok()) << result;
}

TEST_F(Bench, ARivalIsAColumnWithItsOwnSettingsAndMemory) {
  create_rival(R"(if (access(getenv("RIVAL_STORE"), W_OK) != 0) abort();
                  volatile char* waste = malloc(64 << 20);
                  for (int i = 0; i < 64 << 20; i += 4096) waste[i] = 1;
                  usleep(500000);)",
               "[environment]\nRIVAL_STORE = '{store}'\n");
  const Result result = against_rival("histogram").run();
  ASSERT_TRUE(result.ok()) << result;
  EXPECT_THAT(result.out, ContainsRegex("other +hearsay"));
  EXPECT_GE(json_integer(results(), "cells/1/samples/0/figures/peak_bytes"), 64 << 20);
}

TEST_F(Bench, WrongOutputIsCaughtAndKept) {
  create_rival("putchar('!');");
  expect_failure(against_rival("histogram"), "histogram, other, 2 threads: wrong output: standard output");
  EXPECT_THAT(report(), HasSubstr("FAILED"));
  EXPECT_EQ(read_file(dir_ / "out/failed-runs/phoenix-like-histogram-other-2/run/stdout")[0], '!');
}

TEST_F(Bench, ACrashAHangAndALibraryThatDoesNotLoadAreFailures) {
  create_rival("abort();");
  expect_failure(against_rival("histogram"), "killed by signal 6");
  create_rival("fork(); pause();");
  expect_failure(against_rival("histogram").arg("--timeout=2"), "timed out after 2 s");
  create("rival.so", "no library");
  expect_failure(against_rival("histogram"), "cannot be preloaded");
}

TEST_F(Bench, CannealIsExcusedOnlyUnderPrivatePages) {
  create_rival("putchar('!');");
  expect_failure(against_rival("canneal"), "wrong output");
  create_rival("putchar('!');", "private_pages = true\n");
  const Result result = against_rival("canneal").run();
  EXPECT_TRUE(result.ok()) << result;
  EXPECT_THAT(result.out, HasSubstr("† parsec-like/canneal, other, 2 threads: wrong output"));
}

TEST_F(Bench, AnInterruptEndsTheMeasuredProgram) {
  create_rival(R"(fclose(fopen(getenv("STARTED"), "w")); pause();)");
  Process process = against_rival("histogram").env("STARTED", dir_ / "started").start();
  ASSERT_TRUE(eventually([&] { return exists(dir_ / "started"); })) << process.err();
  process.signal(SIGTERM);
  EXPECT_EQ(process.wait().exit_code, 130);
  EXPECT_THAT(process.left_behind(), testing::IsEmpty());
}

TEST_F(Bench, AnInterruptJustBeforeAWaitEndsIt) {
  create("early.py", R"(
import contextlib, pathlib, signal
from harness import process
process.treat_termination_as_interrupt()
with contextlib.suppress(KeyboardInterrupt):
    signal.raise_signal(signal.SIGTERM)
here = pathlib.Path()
with contextlib.suppress(KeyboardInterrupt):
    print(process.run(process.Launch(["/bin/sleep", "1000"], {}, here, here / "out", here / "err", range(1024), 5)))
)");
  const Result result = Command(dir_, {"/usr/bin/python3", "early.py"}).run();
  EXPECT_TRUE(result.ok()) << result;
  EXPECT_EQ(result.out, "");
}

TEST_F(Bench, ARunconfIsFollowed) {
  create_parsec_package("blackscholes",
                        R"sh([ "$#:$1:$2:$4" = "4:-t:3:two words" ] && cat "$3" >prices.txt)sh");
  const Result result = parsec("blackscholes").arg("--threads=3").run();
  ASSERT_TRUE(result.ok()) << result;
  EXPECT_THAT(report(), HasSubstr("input_simsmall.tar"));
  expect_usage_error(parsec("blackscholes").arg("--parsec-input=huge"), "the input sets are simsmall");
  expect_usage_error(parsec("blackscholes").arg("--parsec-build=icc"), "is not built");
  expect_usage_error(parsec("dedup"), "has no pkgs/*/dedup");
}

TEST_F(Bench, OutputFilesAreChecked) {
  create_parsec_package("blackscholes", "echo $$ >prices.txt");
  expect_failure(parsec("blackscholes").arg("--repetitions=2"), "prices.txt differs");
  create_parsec_package("blackscholes", ": >prices.txt");
  expect_failure(parsec("blackscholes"), "wrote no result");
}

TEST_F(Bench, TheRealCannealNeedOnlyBeNear) {
  create_parsec_package("canneal", "echo Final routing is: ${COST:-1.000e+06}");
  create_rival("", "[environment]\nCOST = '1.001e+06'\n");
  EXPECT_TRUE(parsec("canneal").arg("--rival=rival.toml").run().ok());
  create_rival("", "[environment]\nCOST = '1.2e+06'\n");
  expect_failure(parsec("canneal").arg("--rival=rival.toml"), "is not within");
}

TEST_F(Bench, PhoenixIsComparedWithoutItsTimingLines) {
  create_script("phoenix/tests/word_count/word_count-pthread", "echo Word Count: Completed $$; cat \"$1\"");
  const Command command = bench({"--phoenix=phoenix", "--programs=word_count", "--configs=native"});
  expect_usage_error(command, "word_count_datafiles/word_10MB.txt does not exist");
  create("phoenix/tests/word_count/word_count_datafiles/word_10MB.txt", "words\n");
  const Result result = command.run();
  EXPECT_TRUE(result.ok()) << result;
}

TEST_F(Bench, LongRunsOfTheRealSuitesHaveInputsOfTheirOwn) {
  create_parsec_package("swaptions", "");
  create("parsec/pkgs/apps/swaptions/parsec/more.runconf", "run_exec=bin/price\nrun_args=longer\n");
  create_script("phoenix/tests/pca/pca-pthread", "");
  create("phoenix/tests/pca/pca_datafiles/more.args", "-x matrix\n");
  create("phoenix/tests/pca/pca_datafiles/matrix", "");
  const Result result = bench({"--parsec=parsec", "--phoenix=phoenix", "--programs=pca,swaptions",
                               "--configs=private,shared", "--seconds=10", "--long-input-set=more", "--list"})
                            .run();
  for (const char* command :
       {"PAGES=private[^\n]*pthread -r 300", "PAGES=private[^\n]*price -t",
        "PAGES=shared[^\n]*pthread -x /[^\n]*/matrix", "PAGES=shared[^\n]*price longer"})
    EXPECT_THAT(result.out, ContainsRegex(command)) << result;
}

TEST_F(Bench, BadFlagsAreExplained) {
  SKIP_WITHOUT_FEATURE("views");
  SKIP_WITHOUT_FEATURE("resume");
  const std::pair<std::string, std::string> cases[] = {
      {"--colour", "unrecognized arguments: --colour"},
      {"--configs=privat",
       "'privat' is not one of native, none, tracked, private, shared, paper, views, resume"},
      {"--programs=kmean", "unknown program 'kmean'"},
      {"--threads=2,0", "'0' is not a whole number above 0"},
      {"--timeout=nan", "is not a number of seconds"},
      {"--suites=parsec", "needs --parsec DIR"},
      {"--phoenix=nowhere", "nowhere is not a directory"},
      {"--library=nothing.so", "nothing.so does not exist"},
      {"--report=run", "does not hold results"},
  };
  for (const auto& [flag, message] : cases) expect_usage_error(bench({flag}), message);
}

TEST_F(Bench, ABadRivalFileIsExplained) {
  const std::string whole = "name = 'other'\ndurability = 'none'\nlibrary = 'run'\n";
  const std::pair<std::string, std::string> cases[] = {
      {"name = other\n", "line 1"},
      {"name = 'other'\n", "rival.toml: 'library' is missing"},
      {whole + "libary = 'x'\n", "unknown key 'libary'"},
      {whole + "[environment]\nDEPTH = 3\n", "'environment.DEPTH' must be a string"},
      {"name = 'paper'\ndurability = 'none'\nlibrary = 'run'\n", "the name 'paper' is taken"},
      {"name = 'other'\ndurability = 'none'\nlibrary = 'gone.so'\n", "gone.so does not exist"},
  };
  expect_usage_error(against_rival("pca"), "rival.toml: No such file");
  for (const auto& [content, message] : cases) {
    create("rival.toml", content);
    expect_usage_error(against_rival("pca"), message);
  }
}

}  // namespace
}  // namespace nvtest

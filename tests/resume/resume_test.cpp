// nvthreads run --resume, as its user meets it: streams, moves, refusals and reports.
#include "resume/steps_fixture.h"
#include "support/features.h"
#include "support/json.h"
#include "support/outcomes.h"

namespace nvtest {
namespace {

namespace fs = std::filesystem;
using testing::AllOf;
using testing::HasSubstr;

TEST_F(Resume, AFinishedJobLeavesNoStore) {
  const Command command = steps("a stop b").env("NVTHREADS_STATS", "stats");
  EXPECT_EQ(stop(command), "");
  EXPECT_TRUE(exists(dir_ / "job/steps.nvstore"));
  finish(command);
  EXPECT_EQ(file("out"), "a\nb\n");
  EXPECT_FALSE(exists(dir_ / "job/steps.nvstore"));
  EXPECT_EQ(json_integer(file("stats"), "resumes"), 1);
  EXPECT_EQ(json_string(file("stats"), "pages"), "shared");
}

TEST_F(Resume, StatisticsSayWhatCommitsCost) {
  EXPECT_EQ(steps("a").env("NVTHREADS_STATS", "stats").run().exit_code, 0);
  for (const char* key : {"commits", "log_pages", "log_bytes", "log_ns", "keeper_ns"})
    EXPECT_GT(json_integer(file("stats"), key), 0) << key;
}

TEST_F(Resume, AppendedOutputIsNotDoubled) {
  write_file(dir_ / "job/log", "earlier\n");
  const Command command = shell("-- ./steps a complaint stop b complaint die c >>log 2>&1");
  stop_and_kill(command);
  EXPECT_EQ(without_resuming(file("log")), "earlier\na\ncomplaint\nb\ncomplaint\n");
  finish(command);
  EXPECT_EQ(without_resuming(file("log")), "earlier\na\ncomplaint\nb\ncomplaint\nc\n");
}

TEST_F(Resume, OutputFromBeforeAnyStopIsNotDoubledEither) {
  const Command command = shell("-- ./steps a die b >>log");
  EXPECT_EQ(command.run().signal, SIGKILL);
  spare();
  finish(command);
  EXPECT_EQ(file("log"), "a\nb\n");
}

TEST_F(Resume, EmptiedOutputIsWarnedOfAndNeverResumedInto) {
  EXPECT_THAT(stop(shell("-- ./steps a stop b >log")), AllOf(HasSubstr("job/log"), HasSubstr("--output")));
  fs::copy(dir_ / "job/log", dir_ / "job/copy");
  EXPECT_THAT(refusal(shell("-- ./steps a stop b >log")),
              HasSubstr("job/log, has lost what the job had written"));
  EXPECT_THAT(refusal(shell("--store steps.nvstore -- ./steps a stop b >>copy")),
              HasSubstr("its standard output was"));
  EXPECT_EQ(file("log"), "");
  write_file(dir_ / "job/log", file("copy"));
  finish(shell("-- ./steps a stop b >>log"));
  EXPECT_EQ(file("log"), "a\nb\n");
}

TEST_F(Resume, AShortenedOutputFileIsRefused) {
  stop(steps("a stop b"));
  write_file(dir_ / "job/out", "a");
  EXPECT_THAT(refusal(steps("a stop b")), HasSubstr("job/out has lost what the job had written"));
}

TEST_F(Resume, StandardErrorMayBeEmptied) {
  const Command command = shell("--output out -- ./steps complaint stop complaint 2>errors");
  stop(command);
  finish(command);
  EXPECT_EQ(without_resuming(file("errors")), "complaint\n");
}

TEST_F(Resume, InputGoesOnFromItsOffset) {
  const Command command = shell("--output out -- ./steps open read stdin stdin stop read stdin die <input");
  stop_and_kill(command);
  finish(command);
  EXPECT_EQ(file("out"), "one one two two six ");
}

TEST_F(Resume, EveryLookUpOfAKeptPathFollowsAMove) {
  const std::string line = "--output out -- ./steps remember stop look";
  stop(shell(line));
  fs::rename(dir_ / "job", dir_ / "moved");
  finish(shell(line, "moved"));
}

TEST_F(Resume, TheJobAndItsStoreCanMove) {
  const std::string line = "--output out -- ./steps remember open read stop read create die read";
  stop_and_kill(shell(line));
  // A plain copy has other inodes and other times.
  fs::copy(dir_ / "job", dir_ / "moved", fs::copy_options::recursive);
  fs::rename(dir_ / "moved/steps.nvstore", dir_ / "store");
  remove_tree(dir_ / "job");
  finish(shell("--store ../store " + line, "moved"));
  EXPECT_EQ(read_file(dir_ / "moved/out"), "one two six ");
  EXPECT_EQ(read_file(dir_ / "moved/created"), "made");
}

TEST_F(Resume, AChangedInputIsRefusedByNameEvenIfItWasClosed) {
  for (const std::string list : {"open read stop read", "open read close stop"}) {
    stop(steps(list));
    write_file(dir_ / "job/input", "One two six ");
    EXPECT_THAT(refusal(steps(list)), HasSubstr("job/input has changed"));
    write_file(dir_ / "job/input", "one two six ");
    finish(steps(list));
  }
}

TEST_F(Resume, ARefusalLeavesTheFilesAlone) {
  const Command command = steps("open a stop b die");
  stop_and_kill(command);
  fs::remove(dir_ / "job/input");
  EXPECT_THAT(refusal(command), HasSubstr("it needs " + (dir_ / "job/input").string()));
  EXPECT_EQ(file("out"), "a\nb\n");
}

TEST_F(Resume, AChangedBinaryOrLibraryIsRefusedByName) {
  fs::copy(program_path("conformance/plugins/early_threads.so"), dir_ / "job/extra.so");
  const Command command = steps("stop").env("LD_PRELOAD", "./extra.so");
  stop(command);
  for (const std::string name : {"steps", "extra.so"}) {
    const std::string original = file(name);
    write_file(dir_ / "job" / name, original + "!");
    EXPECT_THAT(refusal(command), HasSubstr("job/" + name + " has changed"));
    write_file(dir_ / "job" / name, original);
  }
  finish(command);
}

TEST_F(Resume, AnotherCommandIsRefusedAStoreUnlessItIsFresh) {
  const auto in_store = [&](const std::string& line) { return shell("--store store " + line); };
  stop(in_store("--output out -- ./steps a stop"));
  EXPECT_THAT(refusal(in_store("--output out -- ./steps b stop")),
              HasSubstr("its command line is another: ./steps a stop"));
  EXPECT_THAT(refusal(in_store("--output other -- ./steps a stop")), HasSubstr("with --output"));
  EXPECT_THAT(refusal(in_store("-- true")), HasSubstr("its program is"));
  EXPECT_THAT(refusal(in_store("--output out -- ./steps a stop").env("SLURM_ARRAY_TASK_ID", "2")),
              HasSubstr("it is another task"));
  finish(in_store("--fresh --output out -- ./steps b"));
  EXPECT_EQ(file("out"), "b\n");
}

TEST_F(Resume, ACpuWithFewerFeaturesIsRefusedAndOneWithMoreIsNot) {
  const auto on_lesser_cpu = [&] { return steps("stop").env("GLIBC_TUNABLES", "glibc.cpu.hwcaps=-SSE4_2"); };
  stop(steps("stop"));
  EXPECT_THAT(refusal(on_lesser_cpu()), HasSubstr("this CPU lacks SSE4_2"));
  finish(steps("stop"));
  stop(on_lesser_cpu());
  finish(steps("stop"));
}

TEST_F(Resume, ADamagedStoreIsRefused) {
  stop(steps("a stop b"));
  finish(Command(dir_, {command_path(), "recover", "job/steps.nvstore"}));
  std::string image = file("steps.nvstore/heap");
  image[image.size() - 1] ^= 1;
  write_file(dir_ / "job/steps.nvstore/heap", image);
  EXPECT_THAT(refusal(steps("a stop b")), HasSubstr("heap is damaged"));
  EXPECT_THAT(refusal(Command(dir_, {command_path(), "check", "--repair", "job/steps.nvstore"})),
              HasSubstr("holds a job"));
}

TEST_F(Resume, AJobsStoreAndAProgramsAreNotTakenForEachOther) {
  stop(steps("stop"));
  EXPECT_THAT(Command(dir_, {command_path(), "inspect", "job/steps.nvstore"}).run().out,
              HasSubstr("with a job to resume"));
  Command counter(dir_, {program_path("api/counter")});
  EXPECT_THAT(refusal(counter.env("NVTHREADS_STORE", "job/steps.nvstore")), HasSubstr("holds a job"));
  finish(counter.env("NVTHREADS_STORE", "named"));
  EXPECT_THAT(refusal(shell("--store ../named -- ./steps")), HasSubstr("no job to resume"));
  finish(steps("stop"));
}

TEST_F(Resume, ThePipeOfAnotherProgramIsReportedAtItsFirstUse) {
  const Command command = steps("a stop stdin b die").piped_stdin();
  EXPECT_EQ(stop(command), "");
  for (const std::string given : {"old\n", "new\n"}) {
    Process process = command.start();
    process.write_input(given);
    EXPECT_THAT(process.wait().err, HasSubstr("standard input is a pipe"));
    EXPECT_EQ(file("out"), "a\n" + given + "b\n");
    spare();
  }
}

TEST_F(Resume, AJobThatCannotBeCommittedEndsByTheStopSignal) {
  const Result result = shell("-- ./steps a stop").run();
  EXPECT_EQ(result.signal, SIGTERM) << result;
  EXPECT_THAT(result.err, AllOf(HasSubstr("standard output is a pipe"), HasSubstr("--output"),
                                HasSubstr("without a commit")));
}

TEST_F(Resume, AnObstacleIsReportedWhenItAppearsAndPassesWhenItGoes) {
  const Command command = steps("watch unwatch stop");
  EXPECT_EQ(stop(command),
            "nvthreads: inotify cannot be resumed, so the job is not committed while that lasts\n");
  finish(command);
}

TEST_F(Resume, AChildIsReportedAndWhatItWroteToTheOutputIsRolledBack) {
  const Command command = steps("a stop child die");
  stop(command);
  EXPECT_THAT(command.run().err, HasSubstr("a child process cannot be resumed"));
  spare();
  EXPECT_THAT(command.run().err, HasSubstr("had started a child process after its last commit"));
  EXPECT_EQ(file("out"), "a\nchild\n");
}

TEST_F(Resume, TheChildrenOfAShellAreNoJobsAndTheirDeathsAreNotCommitted) {
  const Command command =
      shell("--output out -- bash -c 'seq 2 >file; sh -c \"test -e spared || kill 0\"; echo $?'");
  const Result result = command.run();
  EXPECT_TRUE(result.signal == SIGTERM && result.err.find("without a commit") != std::string::npos) << result;
  spare();
  finish(command);
  EXPECT_EQ(file("file") + file("out"), "1\n2\n0\n");
}

TEST_F(Resume, FilesOfItsOwnThatOthersHaveChangedAreRefused) {
  const Command command = steps("remember create update stop read");
  stop(command);
  fs::rename(dir_ / "job/created", dir_ / "away");
  EXPECT_THAT(refusal(command), HasSubstr("it needs " + (dir_ / "job/created").string()));
  write_file(dir_ / "job/created", "made, and more");
  EXPECT_THAT(refusal(command), HasSubstr("job/created has changed"));
  fs::rename(dir_ / "away", dir_ / "job/created");
  write_file(dir_ / "job/input", "One two six ");
  EXPECT_THAT(refusal(command), HasSubstr("job/input has changed"));
  EXPECT_EQ(file("input"), "One two six ");
}

TEST_F(Resume, AnotherDirectoryIsNotTakenForAMove) {
  const std::string line = "--store " + (dir_ / "store").string() + " --output out -- " +
                           program_path("resume/steps") + " stop remember create die";
  stop_and_kill(shell(line));
  write_file(dir_ / "created", "unrelated");
  EXPECT_THAT(refusal(shell(line, ".")), HasSubstr("it was started in"));
  EXPECT_EQ(read_file(dir_ / "created"), "unrelated");
}

TEST_F(Resume, AJobGoesOnThroughExec) {
  const Command command = shell("-- env -i ./steps a stop b exec ./steps c stop d die e >>log");
  stop(command);
  stop_and_kill(command);
  finish(command);
  EXPECT_EQ(file("log"), "a\nb\nc\nd\ne\n");
  EXPECT_FALSE(exists(dir_ / "job/env.nvstore"));
}

TEST_F(Resume, TheStopSignalCanBeChosen) {
  for (const auto& [signal, status] : {std::pair{SIGUSR1, kStopped}, {SIGTERM, -1}}) {
    fs::remove(dir_ / "job/out");
    Process process = shell("--fresh --stop-signal SIGusr1 --output out -- ./steps a sleep").start();
    ASSERT_TRUE(eventually([&] { return exists(dir_ / "job/out") && file("out") == "a\n"; }));
    process.signal(signal);
    EXPECT_EQ(process.wait().exit_code, status);
    EXPECT_EQ(process.left_behind(), std::vector<pid_t>());
  }
}

TEST_F(Resume, ASecondRunOfARunningJobIsRefused) {
  const Command command = steps("a sleep").env("NVTHREADS_WAIT", "0");
  const Process first = command.start();
  ASSERT_TRUE(eventually([&] { return exists(dir_ / "job/out") && file("out") == "a\n"; }));
  EXPECT_THAT(refusal(command), HasSubstr("in use"));
  EXPECT_EQ(file("out"), "a\n");
}

TEST_F(Resume, OfTwoRunsThatResumeAtOnceOnlyOneGoesOn) {
  const Command command = shell("-- ./steps a stop b sleep >>log").env("NVTHREADS_WAIT", "0.2");
  stop(command);
  std::array processes{command.start(), command.start()};
  ASSERT_TRUE(eventually(
      [&] { return !(processes[0].running() && processes[1].running()) && file("log") != "a\n"; }));
  EXPECT_THAT(processes[0].err() + processes[1].err(), HasSubstr("in use by another run"));
  EXPECT_EQ(file("log"), "a\nb\n");
}

TEST_F(Resume, WhatCannotBeCombinedWithItIsRefusedByName) {
  for (const auto& [flags, name, feature] : {std::tuple{"--pages private", "PAGES=private", ""},
                                             {"--sync unlock", "SYNC=unlock", ""},
                                             {"--files '*.db'", "NVTHREADS_FILES", "files"},
                                             {"--views auto", "memory views", "views"}}) {
    if (!has_feature(feature)) continue;
    EXPECT_THAT(refusal(shell(std::string(flags) + " -- ./steps")), HasSubstr(name));
  }
  EXPECT_THAT(refusal(shell("-- " + program_path("api/counter"))), HasSubstr("named memory"));
  EXPECT_THAT(refusal(shell("--resume=0 --output out -- ./steps")), HasSubstr("needs NVTHREADS_RESUME"));
}

TEST_F(Resume, ARankGoesInItsPaths) {
  EXPECT_EQ(output_of(shell("--store job.%r --output out.%r -- echo done").env("OMPI_COMM_WORLD_RANK", "5")),
            "");
  EXPECT_EQ(file("out.5"), "done\n");
}

}  // namespace
}  // namespace nvtest

// How a job ends, which store it has, and what it takes along.
#include <fcntl.h>
#include <sys/file.h>

#include "resume/steps_fixture.h"
#include "support/json.h"
#include "support/outcomes.h"

namespace nvtest {
namespace {

namespace fs = std::filesystem;
using testing::AllOf;
using testing::HasSubstr;
using testing::Not;

class JobsLife : public Resume {
 protected:
  size_t count_stores() const {
    return std::ranges::count_if(fs::directory_iterator(dir_ / "job"),
                                 [](const auto& entry) { return entry.path().extension() == ".nvstore"; });
  }
  Result inspect(const Arguments& flags = {}) const {
    Command command(dir_, {command_path(), "inspect", "job/steps.nvstore"});
    for (const std::string& flag : flags) command.arg(flag);
    return command.run();
  }

  // An installation of its own, which an upgrade can replace.
  Command installed(const std::string& list) const {
    if (!exists(dir_ / "libnvthreads.so")) fs::copy(fs::canonical(library_path()), dir_ / "libnvthreads.so");
    return Command(dir_, {"sh", "-c",
                          "LD_PRELOAD=../libnvthreads.so NVTHREADS_RESUME=1 NVTHREADS_INTERVAL=1000 "
                          "NVTHREADS_OUTPUT=out exec ./steps " +
                              list})
        .working_directory("job");
  }
  // The flags in the ELF header mean nothing on x86-64, and lie among the bytes that tell one build from
  // another.
  void upgrade() const {
    std::string bytes = read_file(dir_ / "libnvthreads.so");
    constexpr size_t kFlags = 48;
    ++bytes[kFlags];
    fs::remove(dir_ / "libnvthreads.so");
    write_file(dir_ / "libnvthreads.so", bytes);
  }
};

TEST_F(JobsLife, AFailureKeepsTheStoreAndASecondPointsToFresh) {
  const Command command = steps("a stop b need c");
  stop(command);
  const Result first = command.run();
  EXPECT_EQ(first.exit_code, 3);
  EXPECT_THAT(first.err,
              AllOf(HasSubstr("failed with status 3, and keeps its store"), Not(HasSubstr("--fresh"))));
  EXPECT_THAT(command.run().err, HasSubstr("--fresh"));
  write_file(dir_ / "job/needed", "");
  EXPECT_THAT(command.run().err, HasSubstr("resuming"));
  EXPECT_EQ(file("out"), "a\nb\nc\n");
  EXPECT_EQ(count_stores(), 0);
}

TEST_F(JobsLife, ACrashIsAFailureToo) {
  const Result result = steps("abort").run();
  EXPECT_EQ(result.signal, SIGABRT);
  EXPECT_THAT(result.err, HasSubstr("died of SIGABRT, and keeps its store"));
}

TEST_F(JobsLife, TheProgramsOwnStatus75IsNotPassedOn) {
  EXPECT_THAT(refusal(steps("tempfail")), HasSubstr("failed with status 75"));
}

TEST_F(JobsLife, OutputThatCannotBeSyncedFailsTheJob) {
  const Result result = steps("a unsyncable").run();
  EXPECT_EQ(result.exit_code, 1);
  EXPECT_THAT(result.err, AllOf(HasSubstr("cannot sync"), HasSubstr("keeps its store")));
  EXPECT_EQ(count_stores(), 1);
}

TEST_F(JobsLife, ACleanUpAfterAnInterruptIsNotCommitted) {
  const Command command = shell("--interval 0.005 --output out -- ./steps a interrupt b");
  Process process = command.start();
  ASSERT_TRUE(eventually([&] { return process.err() == "ready\n"; }));
  process.signal(SIGINT);
  EXPECT_EQ(process.wait().exit_code, 128 + SIGINT);
  EXPECT_THAT(inspect().out, HasSubstr("SIGINT has asked the program to end"));
  spare();
  finish(command);
  EXPECT_EQ(file("out"), "a\nb\n");
}

TEST_F(JobsLife, AChildThatEndedEarlierDoesNotCancelTheStop) {
  const Command command = steps("child nap stop a");
  EXPECT_THAT(stop(command), Not(HasSubstr("without a commit")));
  EXPECT_THAT(command.run().err, Not(HasSubstr("done again")));
  EXPECT_EQ(file("out"), "child\na\n");
}

// The test holds the job, so that the run waits in its restore.
TEST_F(JobsLife, AStopSignalDuringTheRestoreGives75) {
  const Command command = steps("a stop b").env("NVTHREADS_WAIT", "1000");
  stop(command);
  {
    const Descriptor log(open((dir_ / "job/steps.nvstore/log").c_str(), O_RDWR | O_CLOEXEC));
    ASSERT_EQ(flock(log.get(), LOCK_EX), 0);
    Process process = command.start();
    const fs::path descriptors = "/proc/" + std::to_string(process.pid()) + "/fd";
    ASSERT_TRUE(eventually([&] {
      std::error_code ignored;
      return std::ranges::any_of(fs::directory_iterator(descriptors), [&](const auto& entry) {
        return fs::read_symlink(entry, ignored).filename() == "log";
      });
    }));
    process.signal(SIGTERM);
    EXPECT_EQ(process.wait().exit_code, kStopped);
  }
  finish(command);
  EXPECT_EQ(file("out"), "a\nb\n");
}

TEST_F(JobsLife, ArrayTasksNeverContinueEachOther) {
  const auto task = [&](const char* number) {
    return shell("-- ./steps task stop task >/dev/null").env("SLURM_ARRAY_TASK_ID", number);
  };
  for (const char* number : {"1", "2", "3"}) stop(task(number));
  EXPECT_TRUE(exists(dir_ / "job/steps.nvstore"));
  EXPECT_EQ(count_stores(), 3);
  for (const char* number : {"1", "3", "2"}) finish(task(number).env("SLURM_CPUS_PER_TASK", "4"));
  EXPECT_EQ(file("results"), "1\n2\n3\n1\n3\n2\n");
  EXPECT_EQ(count_stores(), 0);
}

TEST_F(JobsLife, NorDoTasksThatAnyOtherVariableTellsApart) {
  const Command plain = shell("-- ./steps stop seed >/dev/null");
  const auto task = [&](const char* seed) { return Command(plain).env("SEED", seed); };
  stop(plain);
  for (const char* seed : {"a", "b", "c", "d"}) EXPECT_THAT(stop(task(seed)), HasSubstr("another SEED"));
  finish(plain);
  // The next login is another, and has a variable more, of which the program knows nothing.
  for (const char* seed : {"b", "d", "a", "c"})
    finish(task(seed).env({{"SSH_TTY", "/dev/pts/9"}, {"SLURM_JOB_ID", "7"}, {"UNHEARD_OF", "1"}}));
  EXPECT_EQ(file("results"), "none\nb\nd\na\nc\n");
  EXPECT_EQ(count_stores(), 0);
}

TEST_F(JobsLife, AJobThatIsSubmittedAgainMayGetAnotherScratchDirectory) {
  const auto run = [&](const std::string& id) {
    return steps("a stop b").env({{"SLURM_JOB_ID", id}, {"LOCAL_DISK", "/scratch/" + id}});
  };
  stop(run("1001"));
  finish(run("1002"));
}

TEST_F(JobsLife, AnotherVariableDoesNotCostAJobItsOutput) {
  const auto task = [&](const char* seed) { return steps("a stop seed").env("SEED", seed); };
  stop(task("1"));
  EXPECT_THAT(refusal(task("2")), HasSubstr("another SEED"));
  finish(task("2").env("NVTHREADS_STORE", "steps.nvstore"));
  stop(task("3"));
  stop(task("4").env("NVTHREADS_FRESH", "1"));
  finish(task("4"));
  EXPECT_EQ(file("results"), "1\n4\n");
}

TEST_F(JobsLife, TasksThatStartAtOnceEachGetAStore) {
  std::vector<Process> tasks;
  constexpr int kTasks = 6;
  tasks.reserve(kTasks);
  for (int number = 0; number < kTasks; ++number)
    tasks.push_back(
        shell("-- ./steps stop >/dev/null").env("PBS_ARRAY_INDEX", std::to_string(number)).start());
  for (Process& each : tasks) EXPECT_EQ(each.wait().exit_code, kStopped) << each.err();
  EXPECT_EQ(count_stores(), tasks.size());
}

TEST_F(JobsLife, TheStepsOfAScriptDoNotRefuseEachOther) {
  const Command second = shell("-- ./steps stdin stop stdin <input >>two");
  stop(second);
  write_file(dir_ / "job/other", "ONE TWO ");
  finish(shell("-- ./steps a >>one"));
  for (const char* streams : {"<other >>three", "<input >>four"}) {
    const Command step = shell(std::string("-- ./steps stdin stop stdin ") + streams);
    stop(step);
    finish(step);
  }
  finish(second);
  EXPECT_EQ(file("one") + file("two") + file("three") + file("four"), "a\none two ONE TWO one two ");
  EXPECT_EQ(count_stores(), 0);
}

TEST_F(JobsLife, AnUpgradeStrandsNoJob) {
  const Command command = installed("a stop b stop exec ./steps c stop preload");
  for (int run = 0; run < 3; ++run) {
    EXPECT_EQ(stop(command), "");
    upgrade();
  }
  finish(command);
  EXPECT_EQ(file("out"), "a\nb\nc\n../libnvthreads.so\n");
  EXPECT_EQ(count_stores(), 0);
}

TEST_F(JobsLife, WithoutItsLibraryTheRefusalSaysHowToFinish) {
  const Command command = installed("a stop b");
  stop(command);
  overwrite(dir_ / "job/steps.nvstore/job.library", 5000, "damage");
  fs::copy(dir_ / "libnvthreads.so", dir_ / "former");
  upgrade();
  EXPECT_THAT(refusal(command), HasSubstr("run the same command with that build"));
  fs::rename(dir_ / "former", dir_ / "libnvthreads.so");
  finish(command);
  EXPECT_EQ(file("out"), "a\nb\n");
}

TEST_F(JobsLife, AResumeSaysInOneLineWhatItContinues) {
  const Command command = steps("'a\nb' stop");
  stop(command);
  EXPECT_TRUE(
      is_one_message(command.run().err, {"resuming ./steps a b stop from its commit of 2", " s ago"}));
}

TEST_F(JobsLife, InspectShowsTheCommandTheAgeAndWhatStopsCommits) {
  const Process process = steps("watch complaint sleep").start();
  ASSERT_TRUE(eventually([&] {
    return process.err().ends_with("complaint\n") && inspect().out.find("s ago") != std::string::npos;
  }));
  EXPECT_THAT(inspect().out, HasSubstr("./steps watch complaint sleep"));
  const std::string json = inspect({"--json"}).out;
  EXPECT_EQ(json_string(json, "command"), "./steps watch complaint sleep");
  EXPECT_EQ(json_string(json, "obstacle"), "inotify");
  EXPECT_GT(json_number(json, "commit_age"), 0);
}

class NodeLocalFiles : public Resume {
 protected:
  NodeLocalFiles() { fs::create_directory(node_); }
  Command with_scratch(const std::string& list) const { return steps(list).env("TMPDIR", node_); }

  const fs::path node_ = dir_ / "node";
};

TEST_F(NodeLocalFiles, TravelWithTheStore) {
  const Command command = with_scratch("scratch stop scratch die scratch stop scratch");
  stop(command);
  fs::rename(node_ / "scratch", dir_ / "first node");
  let_die(command);
  remove_tree(node_);
  stop(command);
  // Back on the first node, whose files are old.
  remove_tree(node_ / "scratch");
  fs::rename(dir_ / "first node", node_ / "scratch");
  finish(command);
  EXPECT_EQ(read_file(node_ / "scratch/file"), "xxxx");
  EXPECT_TRUE(fs::equivalent(node_ / "scratch/file", node_ / "scratch/second"));
}

TEST_F(NodeLocalFiles, ThatTheJobHasRemovedElsewhereDoNotComeBack) {
  const Command command = with_scratch("scratch stop tidy stop");
  stop(command);
  fs::rename(node_ / "scratch", dir_ / "first node");
  stop(command);
  remove_tree(node_ / "scratch");
  fs::rename(dir_ / "first node", node_ / "scratch");
  finish(command);
  EXPECT_FALSE(exists(node_ / "scratch/second"));
}

TEST_F(NodeLocalFiles, ThatWereRenamedOutOfAFolderThatHasGoneAreTakenBack) {
  const Command command = with_scratch("scratch stop move-out die");
  stop_and_kill(command);
  remove_tree(node_ / "scratch");
  finish(command);
  EXPECT_EQ(file("moved"), "x");
}

TEST_F(NodeLocalFiles, OfOthersInTheJobsFolderAreLeftAlone) {
  const Command command = with_scratch("scratch stop stop");
  stop(command);
  write_file(node_ / "scratch/theirs", "old");
  stop(command);
  fs::remove(node_ / "scratch/theirs");
  finish(command);
  EXPECT_FALSE(exists(node_ / "scratch/theirs"));
}

TEST_F(NodeLocalFiles, DoNotReplaceAnotherProgramsFile) {
  const Command command = with_scratch("scratch stop nap scratch");
  stop(command);
  write_file(node_ / "theirs", "theirs");
  fs::last_write_time(node_ / "theirs", fs::file_time_type::clock::now() + std::chrono::seconds(1));
  fs::rename(node_ / "theirs", node_ / "scratch/file");
  EXPECT_THAT(refusal(command), HasSubstr("another program has a file where it had"));
  EXPECT_EQ(read_file(node_ / "scratch/file"), "theirs");
}

TEST_F(NodeLocalFiles, ThatAreTooLargeAreNeededByName) {
  const Command command = with_scratch("large stop");
  stop(command);
  fs::remove(node_ / "large");
  EXPECT_THAT(refusal(command), AllOf(HasSubstr("node/large"), HasSubstr("256 MiB")));
}

}  // namespace
}  // namespace nvtest

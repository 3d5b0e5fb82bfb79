// A rollback takes back the job's own writes, and nobody else's.
#include "resume/steps_fixture.h"

namespace nvtest {
namespace {

using testing::HasSubstr;
using SharedFiles = Resume;

long occurrences_of(const std::string& word, const std::string& text) {
  long count = 0;
  for (size_t found = 0; (found = text.find(word, found)) != std::string::npos; ++found) ++count;
  return count;
}

TEST_F(SharedFiles, WhatOthersAppendToAStoppedJobsFileStays) {
  const Command command = steps("add= stop add=ours");
  stop(command);
  append("results", "theirs\n");
  finish(command);
  EXPECT_EQ(file("results"), "theirs\nours\n");
}

TEST_F(SharedFiles, TheJobsOwnLinesAreTakenOutFromAmongOthers) {
  const Command command = steps("add=kept stop add=one add=two die add=three");
  stop(command);
  append("results", "before\n");
  let_die(command);
  append("results", "after\n");
  finish(command);
  EXPECT_EQ(file("results"), "kept\nbefore\nafter\none\ntwo\nthree\n");
}

TEST_F(SharedFiles, AFileThatTheJobMadeStaysIfOthersHaveAppended) {
  const Command command = steps("add=ours die");
  let_die(command);
  append("results", "theirs\n");
  finish(command);
  EXPECT_EQ(file("results"), "theirs\nours\n");
}

// The first to resume moves the other's line down to where that job's file had ended.
TEST_F(SharedFiles, TwoJobsThatWereKilledEachTakeBackTheirOwn) {
  const Command first = shell("--output a -- ./steps add=a1 stop add=a2 die");
  const Command second = shell("--output b -- ./steps add=b1 stop add=b2 die");
  for (const Command* each : {&first, &second}) {
    std::filesystem::remove(dir_ / "job/spared");
    stop_and_kill(*each);
  }
  write_file(dir_ / "job/spared", "");
  finish(first);
  EXPECT_EQ(file("results"), "a1\nb1\nb2\na2\n");
  finish(second);
  EXPECT_EQ(file("results"), "a1\nb1\na2\nb2\n");
}

TEST_F(SharedFiles, LinesWithTheSameEndsAreToldApart) {
  const auto line = [](const std::string& middle) {
    return std::string(40, '<') + middle + std::string(40, '>');
  };
  const auto task = [&](const std::string& name) {
    return shell("--output " + name + " -- ./steps add= stop 'add=" + line(name) + "' die");
  };
  for (const char* name : {"a", "b"}) {
    std::filesystem::remove(dir_ / "job/spared");
    stop_and_kill(task(name));
  }
  for (const char* name : {"a", "b"}) finish(task(name));
  EXPECT_EQ(file("results"), line("a") + "\n" + line("b") + "\n");
}

TEST_F(SharedFiles, TasksThatResumeTogetherTakeTurns) {
  std::vector<Command> tasks;
  for (const std::string name : {"a", "b", "c", "d"}) {
    tasks.push_back(shell(
        std::string("--output ").append(name).append(" -- ./steps add= stop add=").append(name) + " die"));
    std::filesystem::remove(dir_ / "job/spared");
    stop_and_kill(tasks.back());
  }
  std::vector<Process> processes;
  processes.reserve(tasks.size());
  for (const Command& task : tasks) processes.push_back(task.start());
  for (Process& process : processes) EXPECT_EQ(process.wait().exit_code, 0) << process.err();
  std::string letters = file("results");
  std::ranges::sort(letters);
  EXPECT_EQ(letters, "\n\n\n\nabcd");
}

TEST_F(SharedFiles, OthersMayAppendBelowAHeadingThatTheJobWrote) {
  const Command command = steps("heading add=a stop add=b");
  stop(command);
  append("results", "theirs\n");
  finish(command);
  EXPECT_EQ(file("results"), "heading\na\ntheirs\nb\n");
}

TEST_F(SharedFiles, LinesAmongThoseOfAFileThatTheJobHasJustMadeAreRefusedAndKept) {
  const Command command = steps("heading add=a await add=b die");
  EXPECT_EQ(meanwhile(command, [&] { append("results", "theirs\n"); }).signal, SIGKILL);
  spare();
  EXPECT_THAT(refusal(command), HasSubstr("another program has written to"));
  EXPECT_EQ(file("results"), "heading\na\ntheirs\nb\n");
}

TEST_F(SharedFiles, OthersMayWriteAFileThatTheJobHasOnlyOpened) {
  const Command command = steps("blank stop stop die");
  stop(command);
  append("results", "one\n");
  stop_and_kill(command);
  append("results", "two\n");
  finish(command);
  EXPECT_EQ(file("results"), "one\ntwo\n");
}

TEST_F(SharedFiles, ButNotIfItWouldEmptyThatAgain) {
  const Command command = steps("blank stop blank die");
  stop_and_kill(command);
  append("results", "theirs\n");
  EXPECT_THAT(refusal(command), HasSubstr("another program has written to"));
  EXPECT_EQ(file("results"), "theirs\n");
}

TEST_F(SharedFiles, ThreadsThatShareAPositionAreNoOtherProgram) {
  const Command command = steps("crowd");
  let_die(command);
  finish(command);
  EXPECT_EQ(file("out").size(), 60000);
}

TEST_F(SharedFiles, NorIsACallThatSleptThroughTheCommit) {
  const Command command = steps("a splice die");
  stop_and_kill(command);
  finish(command);
  EXPECT_EQ(file("out"), "a\nlate\n");
}

TEST_F(SharedFiles, WhatFollowsAChildsOutputIsKeptUnlessTheJobWritesItAgain) {
  const Command command = steps("a stop child die");
  stop_and_kill(command);
  append("out", "theirs\n");
  const Result result = command.run();
  EXPECT_TRUE(result.ok()) << result;
  EXPECT_THAT(result.err, HasSubstr("job/out.unclaimed\n"));
  EXPECT_EQ(file("out"), "a\nchild\n");
  EXPECT_EQ(file("out.unclaimed"), "theirs\n");
}

TEST_F(SharedFiles, SoIsALaterChangeThatKeepsTheSize) {
  const Command command = steps("a stop b c d die");
  stop_and_kill(command);
  overwrite(dir_ / "job/out", 2, "B");
  last_write_time(dir_ / "job/out", last_write_time(dir_ / "job/out") + std::chrono::hours(1));
  finish(command);
  EXPECT_EQ(file("out"), "a\nb\nc\nd\n");
  EXPECT_THAT(file("out.unclaimed"), HasSubstr("B\n"));
}

TEST_F(SharedFiles, AndIsHandedOutIfTheJobIsGivenUp) {
  const Command command = steps("a stop child die fail");
  stop_and_kill(command);
  append("out", "theirs\n");
  EXPECT_EQ(command.run().exit_code, 3);
  stop(Command(command).env("NVTHREADS_FRESH", "1"));
  EXPECT_THAT(file("out.unclaimed"), HasSubstr("theirs\n"));
}

TEST_F(SharedFiles, AChildsOutputThatComesAgainLeavesNoCopy) {
  const Command command = steps("a stop child die");
  stop_and_kill(command);
  finish(command);
  EXPECT_FALSE(exists(dir_ / "job/out.unclaimed"));
}

TEST_F(SharedFiles, TheLibrarysOwnWarningsAreNoChildsOutput) {
  const Command command = shell("-- ./steps a stop quiet-child b die >>log 2>&1");
  stop_and_kill(command);
  finish(command);
  EXPECT_EQ(std::ranges::count(file("log"), '\n') - 2, occurrences_of("nvthreads: ", file("log")));
}

TEST_F(SharedFiles, AnEarlierLineThatLooksTheSameIsNotTaken) {
  const Command command = steps("add=same stop add=same die");
  stop_and_kill(command);
  write_file(dir_ / "job/results", "same\n");
  finish(command);
  EXPECT_EQ(file("results"), "same\nsame\n");
}

TEST_F(SharedFiles, OthersSlotsInTheSameBlockStay) {
  write_file(dir_ / "job/slots", "....");
  const Command command = steps("slot=a stop need slot=b die");
  write_file(dir_ / "job/needed", "");
  stop_and_kill(command);
  overwrite(dir_ / "job/slots", 2, "C");
  last_write_time(dir_ / "job/slots", last_write_time(dir_ / "job/slots") + std::chrono::hours(1));
  std::filesystem::remove(dir_ / "job/needed");
  EXPECT_EQ(command.run().exit_code, 3);
  EXPECT_EQ(file("slots"), "a.C.");
  overwrite(dir_ / "job/slots", 2, "D");
  write_file(dir_ / "job/needed", "");
  finish(command);
  EXPECT_FALSE(exists(dir_ / "job/slots.unclaimed"));
}

TEST_F(SharedFiles, TheLogsOfEarlierRunsAreLeftAlone) {
  const std::string line = "--output out -- ./steps complaint stop complaint die 2>";
  stop(shell(line + "first"));
  let_die(shell(line + "second"));
  append("second", "scheduler: out of memory\n");
  const std::string logs = file("first") + file("second");
  finish(shell(line + "third"));
  EXPECT_EQ(file("first") + file("second"), logs);
}

TEST_F(SharedFiles, ASchedulersLinesInTheJobsLogStay) {
  const Command command = shell("-- ./steps a stop b die c >>log");
  stop_and_kill(command);
  append("log", "scheduler: cancelled\n");
  finish(command);
  EXPECT_EQ(file("log"), "a\nscheduler: cancelled\nb\nc\n");
}

TEST_F(SharedFiles, OutputThatOthersHaveGrownOrReplacedIsRefusedAndKept) {
  const Command command = steps("a stop b die");
  stop_and_kill(command);
  for (const std::string text : {"a\nb\ntheirs\n", "a\nB\n"}) {
    write_file(dir_ / "job/out", text);
    EXPECT_THAT(refusal(command), HasSubstr("another program has written to " + (dir_ / "job/out").string()));
    EXPECT_EQ(file("out"), text);
  }
  write_file(dir_ / "job/out", "A\n");
  EXPECT_THAT(refusal(command), HasSubstr("job/out has lost what the job had written"));
  write_file(dir_ / "job/out", "a\n");
  finish(command);
  EXPECT_EQ(file("out"), "a\nb\n");
}

TEST_F(SharedFiles, WhatAChildMayHaveAppendedIsRefusedUntilItIsCut) {
  const Command command = shell("-- ./steps a stop child die >>log");
  stop_and_kill(command);
  EXPECT_THAT(refusal(command), HasSubstr("cut it to 2 bytes"));
  EXPECT_EQ(file("log"), "a\nchild\n");
  write_file(dir_ / "job/log", "a\n");
  finish(command);
  EXPECT_EQ(file("log"), "a\nchild\n");
}

TEST_F(SharedFiles, AFileThatAnotherHasPutInThePlaceOfTheJobsIsRefusedAndKept) {
  const Command command = steps("stop publish die");
  stop_and_kill(command);
  write_file(dir_ / "job/theirs", "ours");
  std::filesystem::rename(dir_ / "job/theirs", dir_ / "job/latest");
  EXPECT_THAT(refusal(command), HasSubstr("has replaced " + (dir_ / "job/latest").string()));
  std::filesystem::rename(dir_ / "job/latest", dir_ / "job/theirs");
  finish(command);
}

TEST_F(SharedFiles, AMappedFileThatAnotherHasChangedIsRefusedAndKept) {
  const Command command = steps("map nap stop");
  stop(command);
  overwrite(dir_ / "job/input", 4, "T");
  EXPECT_THAT(refusal(command), HasSubstr("job/input, which the job has mapped"));
  EXPECT_EQ(file("input"), "One Two six ");
}

}  // namespace
}  // namespace nvtest

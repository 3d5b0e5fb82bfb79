// What others append just as a job's machine fails, when the undo log may lack the job's last writes.
#include "resume/power_cuts/job_site.h"
#include "resume/steps_fixture.h"

namespace nvtest {
namespace {

class AfterAReboot : public Resume {
 protected:
  void SetUp() override {
    if (!can_record_jobs()) GTEST_SKIP() << "mounting or tracing is denied here";
  }

  Result resume(const std::string& list) const {
    write_file(dir_ / "boot", "another\n");
    const std::string recorder = program_path("resume/power_cuts/record");
    return Command(dir_, {"sh", "-c",
                          "exec " + recorder + " root=. trace=../trace boot=../boot only=steps -- " +
                              command_path() + " run --resume --output out -- ./steps " + list})
        .working_directory("job")
        .run();
  }

  // The file's time is that of the job's last write, as if it had been the same moment.
  void leave_at_once(const std::string& name, const std::string& text) const {
    const auto time = last_write_time(dir_ / "job" / name);
    write_file(dir_ / "job" / name, text);
    last_write_time(dir_ / "job" / name, time);
  }
};

TEST_F(AfterAReboot, WhatFollowsTheJobsOutputIsNotDestroyed) {
  stop_and_kill(steps("a stop b die"));
  leave_at_once("out", "a\nb\ntheirs\n");
  // It is refused if the job lived long enough to seal its records.
  const Result result = resume("a stop b die");
  EXPECT_EQ(file("out"), result.ok() ? "a\nb\n" : "a\nb\ntheirs\n") << result;
  if (result.ok()) {
    EXPECT_EQ(file("out.unclaimed"), "theirs\n");
  } else {
    EXPECT_EQ(result.exit_code, 1) << result;
    EXPECT_THAT(result.err, testing::HasSubstr("another program has written to"));
  }
}

TEST_F(AfterAReboot, NorIsWhatHasTakenThePlaceOfOutputThatWasLost) {
  stop_and_kill(steps("a stop something die"));
  leave_at_once("out", "a\ntheirs\n");
  EXPECT_TRUE(resume("a stop something die").ok());
  EXPECT_EQ(file("out"), "a\nsomething\n");
  EXPECT_EQ(file("out.unclaimed"), "theirs\n");
}

TEST_F(AfterAReboot, ALineInThePlaceOfALostAppendStays) {
  stop_and_kill(steps("add= stop add=something die"));
  leave_at_once("results", "theirs\n");
  EXPECT_TRUE(resume("add= stop add=something die").ok());
  EXPECT_EQ(file("results"), "theirs\nsomething\n");
}

TEST_F(AfterAReboot, ALogThatTheJobHadLeftAloneForAMomentIsKnownExactly) {
  stop_and_kill(steps("add= stop flood die"));
  const std::string ours = file("results");
  leave_at_once("results", ours + "theirs\n");
  EXPECT_TRUE(resume("add= stop flood die").ok());
  EXPECT_TRUE(file("results") == "theirs\n" + ours);
  EXPECT_FALSE(exists(dir_ / "job/results.unclaimed"));
}

TEST_F(AfterAReboot, SoIsAFileThatItHasOnlyOpened) {
  const std::string list = "blank stop a die";
  stop_and_kill(steps(list));
  leave_at_once("results", "theirs\n");
  EXPECT_TRUE(resume(list).ok());
  EXPECT_EQ(file("results"), "theirs\n");
}

}  // namespace
}  // namespace nvtest

// What comes back when a job is resumed. The programs in this folder check that themselves.
#include "resume/fixture.h"

namespace nvtest {
namespace {

struct JobCase {
  std::string name;
  std::string history;
};

std::ostream& operator<<(std::ostream& stream, const JobCase& each) { return stream << each.name; }

class ResumedState : public testing::TestWithParam<JobCase> {
 protected:
  Command command() const { return job(dir_, {program_path("resume/state/" + GetParam().name)}); }

  const TempDir dir_;
};

TEST_P(ResumedState, ComesBack) { EXPECT_EQ(history_of(dir_, command()), GetParam().history); }

TEST_P(ResumedState, ComesBackForAnOrdinaryUserInAContainer) {
  EXPECT_EQ(history_of(dir_, command().as_ordinary_user().under_docker_filter()), GetParam().history);
}

TEST_P(ResumedState, ComesBackWithoutPatches) {
  EXPECT_EQ(history_of(dir_, command().env("NVTHREADS_PATCH", "0")), GetParam().history);
}

INSTANTIATE_TEST_SUITE_P(, ResumedState,
                         testing::Values(JobCase{"threads", "sss."}, JobCase{"calls", "ss."},
                                         JobCase{"signals", "s."}, JobCase{"clocks", "ss."},
                                         JobCase{"descriptors", "ss."}, JobCase{"sockets", "s."},
                                         JobCase{"memory", "ssk."}, JobCase{"rollback", "sk."},
                                         JobCase{"escapes", "sk."}, JobCase{"directories", "sks."},
                                         JobCase{"kernel_state", "ss."}),
                         testing::PrintToStringParamName());

TEST(PausedJob, ItsOwnThreadsMayStopTheWorldMeanwhile) {
  const TempDir dir;
  EXPECT_EQ(history_of(dir, job(dir, {program_path("resume/state/own_stops")}, "0.001")), "ss.");
}

// The job of a case, started by a program that changes something about its machine.
Command launched_by(const TempDir& dir, std::vector<std::string> launcher, const std::string& name) {
  launcher.insert(launcher.end(), {command_path(), "run", "--resume", "--output=out", "--",
                                   program_path("resume/state/" + name)});
  return {dir, launcher};
}

TEST(ResumedOnAnotherMachine, MonotonicClocksGoOn) {
  const TempDir dir;
  const auto days_ahead = [&](int days) {
    const std::string seconds = std::to_string(days * 86400);
    return launched_by(dir, {"unshare", "--time", "--monotonic", seconds, "--boottime", seconds}, "clocks")
        .run();
  };
  if (!Command(dir, {"unshare", "--time", "true"}).run().ok())
    GTEST_SKIP() << "time namespaces are not allowed";
  for (const int days : {10, 0}) {
    const Result result = days_ahead(days);
    ASSERT_EQ(result.exit_code, kStopped) << result;
  }
  const Result result = days_ahead(30);
  EXPECT_TRUE(result.ok()) << result;
}

TEST(ResumedOnAnotherMachine, TheVdsoMakesWayIfItLiesWhereTheJobHasMemory) {
  const TempDir dir;
  if (!Command(dir, {"setarch", "-R", "true"}).run().ok())
    GTEST_SKIP() << "address randomisation cannot be turned off";
  EXPECT_EQ(history_of(dir, launched_by(dir, {"setarch", "-R"}, "clocks")), "ss.");
}

TEST(ResumedOnAnotherMachine, DirectoriesGoOnAfterARollbackOnTmpfs) {
  const TempDir dir("/dev/shm");
  EXPECT_EQ(history_of(dir, job(dir, {program_path("resume/state/directories")})), "sks.");
}

TEST(ResumedOnAnotherMachine, DirectoriesGoOnInAnotherFileSystem) {
  const TempDir first;
  const TempDir second("/dev/shm");
  const Result result = job(first, {program_path("resume/state/directories")}).run();
  ASSERT_EQ(result.exit_code, kStopped) << result;
  ASSERT_TRUE(Command(first, {"cp", "-a", ".", second.path()}).run().ok());
  EXPECT_EQ(history_of(second, job(second, {program_path("resume/state/directories")})), "ks.");
}

TEST(ResumedOnAnotherMachine, ALowerLimitOnDescriptorsIsNoObstacleIfTheyFit) {
  const TempDir dir;
  const auto with_limit = [&](const std::string& limit) {
    return launched_by(dir, {"prlimit", "--nofile=" + limit + ":" + limit}, "many_descriptors").run();
  };
  ASSERT_EQ(with_limit("1024").exit_code, kStopped);
  EXPECT_THAT(with_limit("100").err, testing::HasSubstr("ulimit -n"));
  Result result = with_limit("256");
  ASSERT_EQ(result.exit_code, kStopped) << result;
  result = with_limit("1024");
  EXPECT_TRUE(result.ok()) << result;
}

TEST(ResumedOnAnotherMachine, TheStoreMayLieOnAnotherFileSystem) {
  const TempDir dir;
  const TempDir elsewhere("/dev/shm");
  std::filesystem::permissions(elsewhere.path(), std::filesystem::perms::all);
  EXPECT_EQ(
      history_of(dir, launched_by(dir, {"env"}, "rollback").env("NVTHREADS_STORE", elsewhere / "store")),
      "sk.");
}

}  // namespace
}  // namespace nvtest

// Other tests rely on the support code to notice failures, so it is shown some here.
#include <gmock/gmock.h>
#include <sys/syscall.h>

#include <csignal>

#include "support/command.h"
#include "support/json.h"
#include "support/paths.h"
#include "support/process_tree.h"

namespace nvtest {
namespace {

using namespace std::chrono_literals;

Command shell(const TempDir& dir, const std::string& script) { return {dir, {"sh", "-c", script}}; }

TEST(Support, ReportsOutputAndExitCode) {
  const TempDir dir;
  const Result result = shell(dir, "echo $WORD; pwd >&2; exit 3").env("WORD", "hello").run();
  EXPECT_EQ(result.exit_code, 3);
  EXPECT_EQ(result.out, "hello\n");
  EXPECT_EQ(result.err, dir.path().string() + "\n");
}

TEST(Support, TalksToARunningProgramAndSignalsIt) {
  const TempDir dir;
  Process process = Command(dir, {"cat"}).piped_stdin().start();
  process.write_input("ping");
  ASSERT_TRUE(process.wait_for_output("ping"));
  ASSERT_TRUE(process.signal(SIGINT));
  EXPECT_EQ(process.wait().signal, SIGINT);
}

TEST(Support, EndsAProgramAtItsDeadline) {
  const TempDir dir;
  const Result result = shell(dir, "sleep 100 & sleep 100").run(50ms);
  EXPECT_TRUE(result.timed_out);
  EXPECT_FALSE(result.ok());
}

TEST(Support, FindsAndRemovesAnOrphanInAnotherSession) {
  const TempDir dir;
  pid_t orphan = 0;
  {
    Process process = shell(dir, "setsid sleep 100 & echo $!").start();
    orphan = std::stoi(process.wait().out);
    EXPECT_THAT(process.left_behind(10ms), testing::ElementsAre(orphan));
  }
  EXPECT_FALSE(send_signal(orphan, 0));
}

TEST(Support, RefusesToSignalGroups) {
  EXPECT_THROW(send_signal(0, 0), std::invalid_argument);
  EXPECT_THROW(send_signal(-1, 0), std::invalid_argument);
}

TEST(Support, ThrowsForAMissingProgram) {
  const TempDir dir;
  EXPECT_THROW(Command(dir, {dir / "missing"}).start(), std::system_error);
}

TEST(Support, OrdinaryUserWritesItsDirectoryAndReadsTheBuild) {
  const TempDir dir;
  const Result result =
      shell(dir, "touch file && ls $0 >/dev/null && id -u").arg(build_dir() / "lib").as_ordinary_user().run();
  ASSERT_TRUE(result.ok()) << result;
  EXPECT_NE(std::stoi(result.out), 0);
}

TEST(Support, DockerFilterDeniesWhatDockerDenies) {
  const TempDir dir;
  const auto error_of = [&](long call) {
    const std::string script = "syscall(" + std::to_string(call) + ", 1, 0); exit($! + 0)";
    return Command(dir, {"perl", "-e", script}).under_docker_filter().run().exit_code;
  };
  EXPECT_EQ(error_of(SYS_clone3), ENOSYS);
  EXPECT_EQ(error_of(SYS_userfaultfd), EPERM);
  EXPECT_EQ(error_of(SYS_io_uring_setup), EPERM);
  EXPECT_FALSE(Command(dir, {"setarch", "-R", "true"}).under_docker_filter().run().ok());
}

TEST(Support, ReadsJson) {
  const std::string text = R"({"pages": "private", "objects": [{"size": 8}]})";
  EXPECT_EQ(json_string(text, "pages"), "private");
  EXPECT_EQ(json_integer(text, "objects/0/size"), 8);
  EXPECT_ANY_THROW(json_integer(text, "missing"));
  EXPECT_ANY_THROW(json_integer(text, "pages"));
  EXPECT_ANY_THROW(json_size(text, "pages"));
  EXPECT_ANY_THROW(json_string(text + ",", "pages"));
}

}  // namespace
}  // namespace nvtest

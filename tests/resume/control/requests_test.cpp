// nvthreads commit, nvthreads status, and nvsync() in a job.
#include <fcntl.h>

#include "resume/steps_fixture.h"
#include "support/json.h"
#include "support/outcomes.h"

namespace nvtest {
namespace {

using testing::AllOf;
using testing::HasSubstr;

class JobControl : public Resume {
 protected:
  Command control(const Arguments& words) const {
    Command command(dir_, {command_path()});
    for (const std::string& word : words) command.arg(word);
    return command.arg("job/steps.nvstore");
  }
  Process start_until_ready(const Command& command) const {
    Process process = command.start();
    EXPECT_TRUE(eventually([&] { return process.err().find("ready\n") != std::string::npos; }));
    return process;
  }
  // A request is a lock on a byte after the first.
  bool is_requested() const {
    const Descriptor status(open((dir_ / "job/steps.nvstore/job.status").c_str(), O_RDONLY | O_CLOEXEC));
    struct flock lock = {F_WRLCK, SEEK_SET, 1, 0, 0};
    return fcntl(status.get(), F_OFD_GETLK, &lock) == 0 && lock.l_type != F_UNLCK;
  }
  Command syncing(const std::string& way) const {
    return job(dir_, {program_path("resume/control/syncing"), way});
  }
};

TEST_F(JobControl, CommitMakesThePresentDurableAndStatusShowsIt) {
  const Command command = steps("complaint a await b");
  Process process = start_until_ready(command);
  EXPECT_EQ(output_of(control({"commit"})), "commit 2 is durable\n");
  EXPECT_EQ(json_integer(output_of(control({"commit", "--json"})), "commit"), 3);
  const std::string status = output_of(control({"status", "--json"}));
  EXPECT_EQ(json_string(status, "state"), "running");
  EXPECT_EQ(json_integer(status, "commit"), 3);
  EXPECT_GE(json_number(status, "commit_age"), 0);
  EXPECT_GT(json_number(status, "commit_pause"), 0);
  EXPECT_GT(json_integer(status, "commit_bytes"), 0);
  EXPECT_LT(json_integer(status, "commit_bytes"), json_integer(status, "memory_bytes"));
  process.signal(SIGKILL);
  process.wait();
  EXPECT_THAT(process.left_behind(), testing::IsEmpty());

  EXPECT_THAT(output_of(control({"status"})),
              AllOf(HasSubstr("not running"), HasSubstr("commit   3, "), HasSubstr("pause")));
  EXPECT_TRUE(was_refused(control({"commit"}).run(), {"is not running"}));
  write_file(dir_ / "job/go", "");
  EXPECT_EQ(without_resuming(command.run().err), "");
  EXPECT_EQ(file("out"), "a\nb\n");
  EXPECT_TRUE(was_refused(control({"commit"}).run(), {"there is no store"}));
  std::filesystem::create_directory(dir_ / "job/steps.nvstore");
  EXPECT_TRUE(was_refused(control({"status"}).run(), {"holds no job"}));
}

TEST_F(JobControl, SeveralMayAskAtOnceAfterAResumeAndAnExec) {
  const Command command = steps("stop exec ./steps await");
  stop(command);
  const Result result = meanwhile(command, [&] {
    std::vector<Process> askers;
    askers.reserve(4);
    for (int i = 0; i < 4; ++i) askers.push_back(control({"commit"}).start());
    for (Process& asker : askers) EXPECT_THAT(asker.wait().out, HasSubstr("is durable"));
  });
  EXPECT_TRUE(passed(result));
}

TEST_F(JobControl, AnObstacleIsNamed) {
  meanwhile(steps("watch await"), [&] {
    EXPECT_TRUE(was_refused(control({"commit", "--wait=0"}).run(), {"cannot be committed", "inotify"}));
    EXPECT_THAT(json_string(output_of(control({"status", "--json"})), "obstacle"), HasSubstr("inotify"));
  });
}

TEST_F(JobControl, SoIsOneThatLasts) {
  Process process = shell("-- ./steps stdin await").piped_stdin().start();
  process.write_input("text");
  ASSERT_TRUE(eventually([&] { return process.err().find("ready\n") != std::string::npos; }));
  EXPECT_TRUE(
      was_refused(control({"commit", "--wait=1000"}).run(), {"is committed no more", "standard input"}));
  const Result status = control({"status", "--json"}).run();
  EXPECT_EQ(status.exit_code, 1);
  EXPECT_TRUE(json_bool(status.out, "blocked"));
}

TEST_F(JobControl, CommitWaitsForAnObstacleToPassOrForTheJobsEnd) {
  for (const std::string ending : {"unwatch sleep", "die", "a"}) {
    std::filesystem::remove(dir_ / "job/go");
    Process process = start_until_ready(
        shell("--fresh --store steps.nvstore --output out -- ./steps watch await " + ending));
    Process asker = control({"commit", "--wait=1000"}).start();
    ASSERT_TRUE(eventually([&] { return is_requested(); }));
    write_file(dir_ / "job/go", "");
    const Result result = asker.wait();
    if (ending == "die") {
      EXPECT_TRUE(was_refused(result, {"has ended without that commit"}));
    } else {
      EXPECT_TRUE(passed(result));
      EXPECT_THAT(result.out, HasSubstr(ending == "a" ? "has finished" : "is durable"));
    }
  }
}

TEST_F(JobControl, ARunThatIsResumedFromNvsyncReturnsFromIt) {
  EXPECT_EQ(history_of(dir_, syncing("return")), "k.");
  EXPECT_EQ(read_file(dir_ / "out"), "before\nresumed\n");
}

TEST_F(JobControl, NoThreadGoesBackBeforeItsLastNvsync) {
  const std::string first = syncing("crowd").run().err;
  write_file(dir_ / "spared", "");
  const Result second = syncing("crowd").run();
  EXPECT_TRUE(passed(second));
  EXPECT_THAT(first, HasSubstr(" 6\n"));
  for (const std::string name : {"a", "b", "c"}) {
    const auto line = [&](int count) { return name + " " + std::to_string(count) + "\n"; };
    for (int count = 2; count <= 12; ++count) {
      const bool had_returned = first.find(line(count)) != std::string::npos;
      EXPECT_FALSE(had_returned && second.err.find(line(count - 1)) != std::string::npos) << first << second;
    }
  }
}

TEST_F(JobControl, NvsyncFailsWhenTheJobCannotBeCommitted) {
  EXPECT_TRUE(passed(syncing("obstacles").run()));
}

TEST_F(JobControl, AProgramThatAbortsRegionsIsRefused) {
  EXPECT_TRUE(was_refused(job(dir_, {program_path("resume/control/aborting")}).run(), {"nvabort()"}));
}

}  // namespace
}  // namespace nvtest

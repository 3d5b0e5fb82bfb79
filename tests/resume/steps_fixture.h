// Running steps.c as a job, in a directory of its own.
#pragma once

#include "resume/fixture.h"
#include "support/wait.h"

namespace nvtest {

class Resume : public testing::Test {
 protected:
  // A copy of the program, so that it can change and move.
  Resume() {
    std::filesystem::create_directory(dir_ / "job");
    std::filesystem::copy(program_path("resume/steps"), dir_ / "job/steps");
    write_file(dir_ / "job/input", "one two six ");
  }

  // `line` follows "nvthreads run --resume" in a shell.
  Command shell(const std::string& line, const std::string& directory = "job") const {
    return Command(dir_, {"sh", "-c", "exec " + command_path() + " run --resume --interval 1000 " + line})
        .env("NVTHREADS_TRACKING", chosen_tracking())
        .working_directory(directory);
  }
  Command steps(const std::string& list) const { return shell("--output out -- ./steps " + list); }
  // Runs the command until it has come to the step "await", does the work, and lets it go on to its end.
  template <class Work>
  Result meanwhile(const Command& command, Work work) const {
    Process process = command.start();
    EXPECT_TRUE(eventually([&] { return process.err().find("ready\n") != std::string::npos; }));
    work();
    write_file(dir_ / "job/go", "");
    return process.wait();
  }
  std::string file(const std::string& name) const { return read_file(dir_ / "job" / name); }
  void spare() const { write_file(dir_ / "job/spared", ""); }

  void append(const std::string& name, const std::string& text) const {
    write_file(dir_ / "job" / name, file(name) + text);
  }

  static std::string stop(const Command& command) {
    const Result result = command.run();
    EXPECT_EQ(result.exit_code, kStopped) << result;
    return without_resuming(result.err);
  }
  static void finish(const Command& command) {
    const Result result = command.run();
    EXPECT_TRUE(result.ok()) << result;
  }
  void let_die(const Command& command) const {
    const Result result = command.run();
    EXPECT_EQ(result.signal, SIGKILL) << result;
    spare();
  }
  // Stops the job, and then lets it die after its commit.
  void stop_and_kill(const Command& command) const {
    stop(command);
    let_die(command);
  }
  static std::string refusal(const Command& command) {
    const Result result = command.run();
    EXPECT_EQ(result.exit_code, 1) << result;
    return result.err;
  }

  const TempDir dir_;
};

}  // namespace nvtest

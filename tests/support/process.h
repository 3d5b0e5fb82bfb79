// A program that a test has started, and how it ended.
#pragma once

#include <iosfwd>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "support/descriptor.h"
#include "support/launch.h"
#include "support/wait.h"

namespace nvtest {

// Prints in full, as in: EXPECT_TRUE(result.ok()) << result;
struct Result {
  int exit_code = -1;      // -1 if a signal ended it.
  int signal = 0;          // 0 if it exited.
  bool timed_out = false;  // Then it was killed, and `signal` is 0.
  std::string out;
  std::string err;

  bool ok() const { return exit_code == 0; }
};

std::ostream& operator<<(std::ostream& stream, const Result& result);

// The program leads a process group of its own. Destruction kills it and all that it started.
class Process {
 public:
  Process(Launched launched, Descriptor input, Descriptor out, Descriptor err);
  Process(Process&& other) noexcept;
  Process& operator=(Process&&) = delete;
  ~Process();

  pid_t pid() const { return launched_.program; }
  bool running() { return !has_ended_within(Duration(0)); }
  // Returns false if the program has already ended.
  bool signal(int number);
  // Every live process that the program started, orphans included, but not the program itself.
  std::vector<pid_t> descendants() const;

  // What it has written so far.
  std::string out() const;
  std::string err() const;
  // Returns false if the program ends, or the deadline passes, before `text` is on its standard output.
  bool wait_for_output(std::string_view text, Duration deadline = kDefaultDeadline);

  // For a command with piped_stdin().
  void write_input(std::string_view text);
  void close_input() { input_ = {}; }

  // Waits for the first process. At the deadline it kills the program and all that it started.
  Result wait(Duration deadline = kDefaultDeadline);
  // After wait(): the processes that are still there once they have had `grace` to go.
  std::vector<pid_t> left_behind(Duration grace = std::chrono::seconds(10));

 private:
  bool has_ended_within(Duration deadline);
  bool reaper_has_exited();

  Launched launched_;
  Descriptor input_;
  Descriptor out_;
  Descriptor err_;
  std::optional<int> status_;
};

}  // namespace nvtest

// Running a command as a resumable job.
#pragma once

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <csignal>

#include "support/command.h"
#include "support/paths.h"

namespace nvtest {

inline constexpr int kStopped = 75;

// Takes out the lines with which runs say that they resume.
inline std::string without_resuming(std::string text) {
  for (size_t start = 0; (start = text.find("nvthreads: resuming ")) != std::string::npos;)
    text.erase(start, text.find('\n', start) + 1 - start);
  return text;
}

// For NVTHREADS_TRACKING, in the tests that do not choose.
inline std::string chosen_tracking() {
  const char* chosen = std::getenv("NVTEST_TRACKING");
  return chosen != nullptr ? chosen : "auto";
}

// Its store is "store", and its standard output "out".
inline Command job(const TempDir& dir, const std::vector<std::string>& arguments,
                   const std::string& interval = "1000") {
  Command command(dir, {command_path(), "run", "--resume", "--store=store", "--output=out", "--interval",
                        interval, "--"});
  for (const std::string& argument : arguments) command.arg(argument);
  return command.env("NVTHREADS_TRACKING", chosen_tracking());
}

// Runs it until it ends by itself. Each run adds a letter: "s" if it was stopped, "k" if killed, and "." if
// it succeeded. Any other end is spelled out.
inline std::string history_of(const TempDir& dir, const Command& command) {
  constexpr size_t kMostRuns = 10;
  std::string history;
  while (history.size() < kMostRuns) {
    const Result result = command.run();
    if (result.ok()) return history + ".";
    if (result.exit_code != kStopped && result.signal != SIGKILL)
      return history + " " + testing::PrintToString(result);
    if (result.signal == SIGKILL) write_file(dir / "spared", "");
    history += result.signal == SIGKILL ? "k" : "s";
  }
  return history;
}

}  // namespace nvtest

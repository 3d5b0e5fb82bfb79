// Assertions about how a program ended, and what it said. Each prints the whole result when it fails.
#pragma once

#include <gtest/gtest.h>

#include <csignal>

#include "support/command.h"

namespace nvtest {

// Status 0 and nothing on standard error: the library is silent unless something is wrong.
inline testing::AssertionResult ran_quietly(const Result& result) {
  if (result.ok() && result.err.empty()) return testing::AssertionSuccess();
  return testing::AssertionFailure() << result;
}

inline testing::AssertionResult passed(const Result& result) {
  if (result.ok()) return testing::AssertionSuccess();
  return testing::AssertionFailure() << result;
}

inline testing::AssertionResult was_killed(const Result& result) {
  if (result.signal == SIGKILL) return testing::AssertionSuccess();
  return testing::AssertionFailure() << result;
}

// One line from the library, which holds all of `words`.
inline testing::AssertionResult is_one_message(const std::string& text, const Arguments& words) {
  if (!text.starts_with("nvthreads: ") || text.find('\n') != text.size() - 1)
    return testing::AssertionFailure() << "not one line that begins \"nvthreads: \": " << text;
  for (const std::string& word : words)
    if (text.find(word) == std::string::npos)
      return testing::AssertionFailure() << word << " is not in " << text;
  return testing::AssertionSuccess();
}

inline testing::AssertionResult was_refused(const Result& result, const Arguments& words) {
  if (result.exit_code <= 0 || !result.out.empty()) return testing::AssertionFailure() << result;
  return is_one_message(result.err, words);
}

// The standard output of a run that must succeed in silence.
inline std::string output_of(const Command& command) {
  const Result result = command.run();
  EXPECT_TRUE(ran_quietly(result));
  return result.out;
}

}  // namespace nvtest

// Work for real programs, and comparing what they make of it.
#pragma once

#include <gtest/gtest.h>

#include <string>

namespace nvtest {

// The path of a file of text and binaries from the system, which is gathered once.
std::string real_input();

// For outputs that are too long to print.
testing::AssertionResult are_identical(const std::string& actual, const std::string& native);

}  // namespace nvtest

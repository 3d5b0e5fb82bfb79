// Which of the Makefile's FEATURES this build has. A test that needs only one lies in that feature's folder,
// which is not built without it. These are for tests that combine several.
#pragma once

#include <gtest/gtest.h>

#include <string>

#include "support/files.h"
#include "support/paths.h"

namespace nvtest {

// The empty name stands for the core.
inline bool has_feature(const std::string& name) {
  static const std::string listed = "\n" + read_file(build_dir() / "tests/features");
  return name.empty() || listed.find("\n" + name + "\n") != std::string::npos;
}

}  // namespace nvtest

#define SKIP_WITHOUT_FEATURE(name) \
  if (!nvtest::has_feature(name)) GTEST_SKIP() << "this build lacks the feature " << (name)

// The test binary contains itself, so it is as safe to run by hand as through scripts/run-tests.
#include <gmock/gmock.h>

#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <string_view>

#include "support/containment.h"

namespace {

void report_fallback() {
  const char* shard = std::getenv("GTEST_SHARD_INDEX");
  if (shard != nullptr && std::string_view(shard) != "0") return;
  std::fputs(
      "note: PID namespaces are denied here, so the tests run under a subreaper in a session of their own\n",
      stderr);
}

}  // namespace

int main(int argc, char** argv) {
  const auto run_tests = [&] {
    // Writing to a program that has died should fail one test, not end them all.
    std::signal(SIGPIPE, SIG_IGN);
    testing::InitGoogleMock(&argc, argv);
    return RUN_ALL_TESTS();
  };
  return nvtest::run_contained(run_tests, report_fallback);
}

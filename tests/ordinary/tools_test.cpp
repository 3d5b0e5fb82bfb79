// Programs with named memory under AddressSanitizer, ThreadSanitizer, valgrind and gdb.
#include <sstream>

#include "support/store_fixture.h"

namespace nvtest {
namespace {

using testing::Not;

constexpr int kReported = 66;

// A tool is "address", "thread" or "valgrind".
class UnderTools : public StoreFixture {
 protected:
  // "bugs", or an example, and its arguments.
  Command under(const std::string& tool, Arguments arguments) const {
    const std::string status = std::to_string(kReported);
    if (tool != "valgrind") {
      arguments[0] = program_path("ordinary/" + tool + "/" + arguments[0]);
    } else {
      arguments[0] = arguments[0] == "bugs" ? program_path("ordinary/bugs") : example_path(arguments[0]);
      arguments.insert(arguments.begin(), {"valgrind", "--quiet", "--leak-check=full", "--fair-sched=try",
                                           "--error-exitcode=" + status});
    }
    return Command(dir_, arguments)
        .env("NVTHREADS_STORE", store_)
        .env("ASAN_OPTIONS", "exitcode=" + status)
        .env("TSAN_OPTIONS", "atexit_sleep_ms=0");
  }

  Command natively(const std::string& name) const { return program({"ordinary/bugs", name}); }

  // Empty if the tool can run here. A sanitizer cannot if the kernel's layout of addresses is newer than it
  // is, or it may not trace its own threads.
  std::string why_missing(const std::string& tool) const {
    const bool is_installed = tool == "valgrind" || tool == "gdb";
    const Result result = is_installed ? Command(dir_, {"sh", "-c", tool + " --version"}).run()
                                       : Command(dir_, {program_path("ordinary/" + tool + "/empty")}).run();
    return result.ok() ? "" : tool + " cannot run here: " + result.err;
  }

  // The library's one line, and no report.
  static testing::AssertionResult ran_unreported(const Result& result) {
    return result.ok() ? is_one_message(result.err, {"threads are ordinary", "nvsync() and exit"})
                       : passed(result);
  }

  // The program has printed each place that the report must name.
  static void expect_report(const Result& result, const Arguments& words) {
    EXPECT_EQ(result.exit_code, kReported) << result;
    ASSERT_THAT(result.out, HasSubstr("bugs.c:")) << result;
    std::istringstream places(result.out);
    for (std::string place; places >> place;)
      EXPECT_THAT(result.err, testing::ContainsRegex(place + "[^0-9]"));
    for (const std::string& word : words) EXPECT_THAT(result.err, HasSubstr(word));
  }
};

#define SKIP_WITHOUT_TOOL(tool) \
  if (const std::string reason = why_missing(tool); !reason.empty()) GTEST_SKIP() << reason

class UnderEachTool : public UnderTools, public testing::WithParamInterface<std::string> {
 protected:
  void SetUp() override { SKIP_WITHOUT_TOOL(GetParam()); }
  Command checked(Arguments arguments) const { return under(GetParam(), std::move(arguments)); }
};

TEST_P(UnderEachTool, ACorrectProgramGetsNoReportAndSharesItsStoreWithOtherRuns) {
  EXPECT_EQ(output_of(natively("correct")), "1\n");
  const Result result = checked({"bugs", "correct"}).run();
  EXPECT_TRUE(ran_unreported(result));
  EXPECT_EQ(result.out, "2\n");
  EXPECT_EQ(output_of(natively("correct")), "3\n");
  EXPECT_TRUE(passed(tool({"check", store_}).run()));
}

TEST_P(UnderEachTool, TheExamplesGetNoReport) {
  EXPECT_TRUE(ran_unreported(checked({"tree", "100"}).run()));
  write_file(dir_ / "text",
             "one two two\nthree three three, and a-word-that-is-too-long-for-a-short-string\n");
  ASSERT_TRUE(ran_quietly(example("words").stdin_from("text").run()));
  const Result words = checked({"words"}).stdin_from("text").run();
  EXPECT_TRUE(ran_unreported(words));
  EXPECT_THAT(words.out, testing::ContainsRegex("4 two"));
  EXPECT_TRUE(ran_unreported(checked({"bank", "1"}).run()));
  EXPECT_EQ(output_of(example("bank").arg("0")), "reopened: 20000 transfers, total 64000 (right)\n");
}

INSTANTIATE_TEST_SUITE_P(, UnderEachTool, testing::Values("address", "thread", "valgrind"),
                         [](const auto& info) { return info.param; });

TEST_F(UnderTools, AddressSanitizerReportsAUseAfterFreeAndAnOverflow) {
  SKIP_WITHOUT_TOOL("address");
  const auto run = [&](const char* name) { return under("address", {"bugs", name}).run(); };
  expect_report(run("use_after_free"),
                {"heap-use-after-free", "byte 4 of a persistent block that was freed in use_after_free"});
  expect_report(run("overflow"), {"heap-buffer-overflow", "byte 20 of the persistent object \"text\""});
  expect_report(run("overflow_by_nvrecover"), {"heap-buffer-overflow"});
  ASSERT_TRUE(ran_quietly(natively("prepare").run()));
  expect_report(run("use_after_earlier_free"), {"heap-use-after-free"});
  expect_report(run("overflow_of_earlier_block"), {"heap-buffer-overflow"});
  expect_report(run("overflow_of_earlier_large_block"), {"heap-buffer-overflow"});
}

TEST_F(UnderTools, ValgrindReportsAUseAfterFreeAndAnOverflow) {
  SKIP_WITHOUT_TOOL("valgrind");
  const auto run = [&](const char* name) { return under("valgrind", {"bugs", name}).run(); };
  expect_report(run("use_after_free"), {"4 bytes inside a block of size 20 free'd"});
  ASSERT_TRUE(ran_quietly(natively("prepare").run()));
  expect_report(run("every_bad_read"),
                {"0 bytes after a block of size 20", "0 bytes after a block of size 1,048,576"});
}

TEST_F(UnderTools, ThreadSanitizerReportsARaceThatTheLibraryDoesNotHide) {
  SKIP_WITHOUT_TOOL("thread");
  expect_report(under("thread", {"bugs", "race"}).run(), {"data race"});
  expect_report(under("thread", {"bugs", "race_with_free"}).run(), {"data race"});
}

TEST_F(UnderTools, ThreadSanitizerLimitsTheHeapByName) {
  SKIP_WITHOUT_TOOL("thread");
  const Result result = under("thread", {"bugs", "outgrow"}).run();
  EXPECT_TRUE(passed(result));
  EXPECT_THAT(result.err, HasSubstr("cannot exceed 1 GiB"));
}

TEST_F(UnderTools, TheLibraryMayBePreloadedBeforeASanitizer) {
  for (const char* sanitizer : {"address", "thread"}) {
    SKIP_WITHOUT_TOOL(sanitizer);
    EXPECT_TRUE(ran_unreported(under(sanitizer, {"bugs", "correct"}).preload().run())) << sanitizer;
  }
  expect_report(under("address", {"bugs", "use_after_free"}).preload().run(), {"heap-use-after-free"});
  expect_report(under("thread", {"bugs", "race"}).preload().run(), {"data race"});
}

TEST_F(UnderTools, TheSettingSilencesTheLineOrIsRefused) {
  SKIP_WITHOUT_TOOL("address");
  Command command = under("address", {"bugs", "prepare"});
  EXPECT_TRUE(ran_quietly(command.env("NVTHREADS_THREADS", "ordinary").run()));
  EXPECT_TRUE(
      was_refused(command.env("NVTHREADS_THREADS", "processes").run(), {"processes", "AddressSanitizer"}));
}

TEST_F(UnderTools, PlainGdbStopsAtABreakpointInEachThreadAndNowhereElse) {
  SKIP_WITHOUT_TOOL("gdb");
  const Result result = tool({"run", "--threads=ordinary", "--", "gdb", "-nx", "-batch", "-ex", "break work",
                              "-ex", "run", "-ex", "continue", "-ex", "continue", "-ex", "continue", "--args",
                              program_path("ordinary/bugs"), "correct"})
                            .env("NVTHREADS_STORE", store_)
                            .run();
  if (result.err.find("ptrace") != std::string::npos)
    GTEST_SKIP() << "gdb may not trace here: " << result.err;
  EXPECT_THAT(result.out, testing::ContainsRegex("(hit Breakpoint 1, work.*){3}exited normally")) << result;
  EXPECT_THAT(result.out, Not(HasSubstr("signal")));
  EXPECT_THAT(result.out, Not(HasSubstr("fork")));
  EXPECT_EQ(output_of(natively("correct")), "2\n");
}

}  // namespace
}  // namespace nvtest

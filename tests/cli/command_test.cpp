// The nvthreads command: run, inspect, recover and doctor.
#include <sys/utsname.h>

#include "support/mode.h"
#include "support/store_fixture.h"

namespace nvtest {
namespace {

namespace fs = std::filesystem;
using testing::AllOf;
using CommandRun = StoreFixture;
using CommandInspect = StoreFixture;
using CommandRecover = StoreFixture;
using CommandDoctor = StoreFixture;
using CommandUsage = StoreFixture;

TEST_F(CommandRun, PreloadsTheLibrary) {
  EXPECT_THAT(output_of(tool({"run", "--", "cat", "/proc/self/maps"})), HasSubstr("libnvthreads.so"));
}

TEST_F(CommandRun, KeepsWhatWasPreloadedAlready) {
  EXPECT_THAT(output_of(tool({"run", "--", "cat", "/proc/self/maps"}).env("LD_PRELOAD", "libresolv.so.2")),
              AllOf(HasSubstr("libnvthreads.so"), HasSubstr("libresolv")));
}

TEST_F(CommandRun, PassesOnArgumentsAndInput) {
  write_file(dir_ / "input", "from stdin");
  EXPECT_EQ(output_of(tool({"run", "--", "sh", "-c", "printf '[%s]' \"$@\"; cat", "sh", "--fresh", "", "a b"})
                          .stdin_from("input")),
            "[--fresh][][a b]from stdin");
}

TEST_F(CommandRun, PassesOnTheStatusAndAFatalSignal) {
  EXPECT_EQ(tool({"run", "--", "sh", "-c", "exit 42"}).run().exit_code, 42);
  EXPECT_EQ(tool({"run", "--", "sh", "-c", "kill -TERM $$"}).run().signal, SIGTERM);
}

TEST_F(CommandRun, PassesOnASignalThatItIsSent) {
  Process process = tool({"run", "--store", store_, "--", program_path("api/counter"), "hold"}).start();
  ASSERT_TRUE(process.wait_for_output("run 1\n")) << process.err();
  process.signal(SIGTERM);
  EXPECT_EQ(process.wait().signal, SIGTERM);
  EXPECT_THAT(process.left_behind(), testing::IsEmpty());
}

TEST_F(CommandRun, AMissingProgramIsStatus127) {
  const Result result = tool({"run", "--", "./no-such-program"}).run();
  EXPECT_EQ(result.exit_code, 127);
  EXPECT_TRUE(is_one_message(result.err, {"no-such-program"}));
}

TEST_F(CommandRun, FlagsAreSettingsAndOverrideTheEnvironment) {
  ASSERT_EQ(output_of(program({"api/counter"})), "run 1\n");
  EXPECT_EQ(output_of(tool({"run", "--store", store_, "--", program_path("api/counter")})), "run 2\n");
  EXPECT_EQ(output_of(tool({"run", "--store", store_, "--pages", "shared", "--log-size", "4M", "--simd",
                            "sse2", "--fresh", "--stats", statistics_, "--", program_path("api/counter")})
                          .env("NVTHREADS_PAGES", "private")),
            "run 1\n");
  EXPECT_EQ(json_string(read_file(statistics_), "pages"), "shared");
  EXPECT_EQ(json_string(read_file(statistics_), "simd"), "sse2");
}

TEST_F(CommandInspect, ListsObjectsWithTheirSizesAndAddresses) {
  const std::string address = output_of(program({"api/objects", "same_address"}));
  const std::string report = inspect();
  EXPECT_EQ(json_string(report, "state"), "clean");
  EXPECT_EQ(json_integer(report, "format"), 3);
  EXPECT_EQ(json_integer(report, "blocks"), 1);
  EXPECT_GE(json_integer(report, "block_bytes"), 8);
  EXPECT_GT(json_integer(report, "image_bytes") + json_integer(report, "log_bytes"), 0);
  ASSERT_EQ(json_size(report, "objects"), 1);
  EXPECT_EQ(json_string(report, "objects/0/name"), "object");
  EXPECT_EQ(json_integer(report, "objects/0/size"), 8);
  EXPECT_EQ(std::stoull(json_string(report, "objects/0/address"), nullptr, 16),
            std::stoull(address, nullptr, 16));
}

TEST_F(CommandInspect, CountsBlocksThatHaveNoName) {
  ASSERT_TRUE(was_killed(program({"api/objects", "existing_name"}).run()));
  const std::string report = inspect();
  EXPECT_EQ(json_size(report, "objects"), 1);
  EXPECT_EQ(json_integer(report, "blocks"), 3);
  EXPECT_GE(json_integer(report, "block_bytes"), 300);
}

TEST_F(CommandInspect, GivesValidJsonWhateverTheNamesHold) {
  ASSERT_TRUE(was_killed(program({"api/objects", "long_names"}).run()));
  EXPECT_EQ(json_size(inspect(), "objects"), 3);
}

TEST_F(CommandInspect, ShowsACrashedStoreAsRecoveredAndLeavesItAlone) {
  ASSERT_TRUE(was_killed(program({"api/counter", "crash"}).run()));
  const auto before = fingerprint(store_);
  const std::string report = inspect();
  EXPECT_EQ(json_string(report, "state"), "crashed");
  EXPECT_GT(json_integer(report, "log_bytes"), 0);
  EXPECT_EQ(json_string(report, "objects/0/name"), "runs");
  EXPECT_THAT(output_of(tool({"inspect", store_})), AllOf(HasSubstr("crashed"), HasSubstr("runs")));
  EXPECT_EQ(fingerprint(store_), before);
}

TEST_F(CommandInspect, WorksWhileTheStoreIsInUse) {
  Process holder = hold_store();
  const std::string report = inspect();
  EXPECT_EQ(json_string(report, "state"), "in use");
  EXPECT_EQ(json_string(report, "objects/0/name"), "runs");
  kill_and_reap(holder);
  EXPECT_EQ(json_string(inspect(), "state"), "crashed");
}

TEST_F(CommandRecover, AppliesTheLogAndKeepsTheNewsOfTheCrash) {
  ASSERT_TRUE(was_killed(program({"api/counter", "crash"}).run()));
  const long long logged = json_integer(inspect(), "log_bytes");
  for (int time = 0; time < 2; time++) {
    EXPECT_TRUE(ran_quietly(tool({"recover", store_}).run()));
    const std::string report = inspect();
    EXPECT_LT(json_integer(report, "log_bytes"), logged);
    EXPECT_EQ(json_string(report, "objects/0/name"), "runs");
  }
  EXPECT_EQ(output_of(program({"api/counter"})), "run 2, after a crash\n");
}

TEST_F(CommandRecover, DoesNotMakeACleanStoreLookCrashed) {
  ASSERT_EQ(output_of(program({"api/counter"})), "run 1\n");
  EXPECT_TRUE(ran_quietly(tool({"recover", store_}).run()));
  EXPECT_EQ(output_of(program({"api/counter"})), "run 2\n");
}

TEST_F(CommandRecover, RefusesAStoreThatIsInUse) {
  const Process holder = hold_store();
  const Result result = tool({"recover", store_}).env("NVTHREADS_WAIT", "0").run();
  EXPECT_EQ(result.exit_code, 1);
  EXPECT_TRUE(was_refused(result, {store_, "in use"}));
}

TEST_F(CommandUsage, InspectAndRecoverNeverMakeAStore) {
  fs::create_directory(store_);
  write_file(store_ / "thesis.tex", "years of work");
  const auto before = fingerprint(store_);
  for (const char* verb : {"inspect", "recover"}) {
    const Result missing = tool({verb, dir_ / "missing"}).run();
    EXPECT_EQ(missing.exit_code, 1) << verb;
    EXPECT_TRUE(was_refused(missing, {dir_ / "missing"}));
    const Result foreign = tool({verb, store_}).run();
    EXPECT_EQ(foreign.exit_code, 1) << verb;
    EXPECT_TRUE(was_refused(foreign, {store_, "not a store"}));
  }
  EXPECT_FALSE(fs::exists(dir_ / "missing"));
  EXPECT_EQ(fingerprint(store_), before);
}

TEST_F(CommandDoctor, DescribesThisMachine) {
  utsname system = {};
  or_throw(uname(&system), "uname");
  const std::string report = output_of(tool({"doctor", "--json"}));
  EXPECT_THAT(json_string(report, "kernel"), HasSubstr(system.release));
  EXPECT_TRUE(json_bool(report, "syscall_user_dispatch"));
  EXPECT_TRUE(json_bool(report, "usable"));
  EXPECT_THAT(report, HasSubstr("\"libpmem\""));
  EXPECT_EQ(json_string(report, "simd"), json_string(statistics_of(program({"api/counter"})), "simd"));
  EXPECT_THAT(output_of(tool({"doctor"})), HasSubstr(system.release));
}

TEST_F(CommandDoctor, RecoversInTheDirectoryThatIsNamedAndLeavesNothing) {
  create_directory(dir_ / "named");
  const std::string report = output_of(tool({"doctor", "--json", "named"}).env("NVTHREADS_STORE", store_));
  EXPECT_EQ(json_string(report, "directory"), dir_ / "named");
  for (const char* proof :
       {"threads", "tracked_recovery", "private_recovery", "shared_recovery", "fast_calls"})
    EXPECT_TRUE(json_bool(report, proof)) << report;
  EXPECT_TRUE(is_empty(dir_ / "named"));
  EXPECT_FALSE(exists(store_));
  EXPECT_TRUE(was_refused(tool({"doctor", "missing"}).run(), {"missing"}));
}

TEST_F(CommandDoctor, FailsWhereNothingCanBeCommitted) {
  const Result result = on_small_disk("16k", "", R"("$1" doctor --json disk)").run();
  EXPECT_EQ(result.exit_code, 1) << result;
  EXPECT_EQ(json_string(result.out, "filesystem"), "tmpfs");
  EXPECT_FALSE(json_bool(result.out, "private_recovery"));
  EXPECT_FALSE(json_bool(result.out, "usable"));
}

// The loader gives up at a file of the right name that is no library.
TEST_F(CommandDoctor, NamesAMissingDecoderAsAProgramDoes) {
  if (confined()) GTEST_SKIP() << "an ordinary user's programs are given another search path";
  for (char minor = '0'; minor <= '9'; ++minor)
    write_file(dir_ / (std::string("libZydis.so.4.") + minor), "");
  const Result result = tool({"doctor", "--json"}).env("LD_LIBRARY_PATH", dir_.path()).run();
  EXPECT_THAT(json_string(result.out, "tracked_recovery_note"), HasSubstr("libZydis.so.4"));
  EXPECT_FALSE(json_bool(result.out, "usable"));
  Command counter = program({"api/counter"}).env("LD_LIBRARY_PATH", dir_.path());
  EXPECT_TRUE(was_refused(counter.run(), {"libZydis.so.4", "NVTHREADS_PAGES"}));
  EXPECT_EQ(output_of(counter.env("NVTHREADS_PAGES", "private")), "run 1\n");
}

TEST_F(CommandDoctor, NamesTheCallsThatAreSlow) {
  const std::string report = output_of(tool({"doctor", "--json"}).env("NVTHREADS_PATCH", "0"));
  EXPECT_THAT(json_string(report, "fast_calls_note"), HasSubstr("read, write"));
  EXPECT_TRUE(json_bool(report, "usable"));
}

TEST_F(CommandUsage, WrongUsageIsStatus2AndRunsNothing) {
  const std::vector<Arguments> mistakes = {
      {},
      {"frobnicate"},
      {"run"},
      {"run", "--"},
      {"run", "--store"},
      {"run", "--pagse", "private", "--", "echo", "ran"},
      {"run", "--pages", "maybe", "--", "echo", "ran"},
      {"inspect"},
      {"inspect", "one", "two"},
      {"inspect", "--yaml", "one"},
      {"recover"},
      {"doctor", ".", "extra"},
  };
  for (const Arguments& arguments : mistakes) {
    SCOPED_TRACE(testing::PrintToString(arguments));
    const Result result = tool(arguments).run();
    EXPECT_EQ(result.exit_code, 2) << result;
    EXPECT_EQ(result.out, "");
    EXPECT_NE(result.err, "");
  }
}

TEST_F(CommandUsage, HelpNamesTheCommands) {
  EXPECT_THAT(output_of(tool({"--help"})),
              AllOf(HasSubstr("run"), HasSubstr("inspect"), HasSubstr("recover"), HasSubstr("doctor")));
}

}  // namespace
}  // namespace nvtest

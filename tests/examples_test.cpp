// The examples and the demo do what they say, undisturbed and killed. Those that are not here are in
// names_test.cpp, ranks_test.cpp and signer_test.cpp.
#include "persistent/fixture.h"

namespace nvtest {
namespace {

using testing::AllOf;
using testing::EndsWith;
using testing::Not;
using testing::StartsWith;

class Examples : public StoreFixture {
 protected:
  static void kill_after(const Command& command, const std::string& text) {
    Process process = command.start();
    const auto has_said_it = [&] { return (process.out() + process.err()).find(text) != std::string::npos; };
    ASSERT_TRUE(eventually([&] { return has_said_it() || !process.running(); }));
    kill_and_reap(process);
  }

  // The N of a line such as "recovered: N keys".
  static long first_number(const std::string& line) { return std::stol(line.substr(line.find(' '))); }
};

TEST_F(Examples, TheBankKeepsItsBooksFromRunToRun) {
  EXPECT_THAT(output_of(example("bank")),
              AllOf(StartsWith("opened: 0 transfers, total 64000 (right)\n"),
                    EndsWith("durable: 200000 transfers, total 64000 (right)\n")));
  EXPECT_EQ(output_of(example("bank").arg("0")), "reopened: 200000 transfers, total 64000 (right)\n");
}

TEST_F(Examples, TheBankIsRecovered) {
  kill_after(example("bank").arg("1000000000"), "durable: 40000 ");
  const std::string report = output_of(example("bank").arg("20000"));
  ASSERT_THAT(report, AllOf(StartsWith("recovered: "), EndsWith("total 64000 (right)\n")));
  EXPECT_GE(first_number(report), 40000);
}

TEST_F(Examples, TheTreeGrowsFromRunToRun) {
  EXPECT_THAT(output_of(example("tree")), EndsWith("grown: 20000 keys, 20000 reachable\n"));
  EXPECT_EQ(output_of(example("tree").arg("2000")),
            "opened: 20000 keys, 20000 reachable\ngrown: 22000 keys, 22000 reachable\n");
}

TEST_F(Examples, TheTreeIsRecoveredWithNoNodeLeaked) {
  kill_after(example("tree").arg("1000000000"), "grown: 4000 ");
  const std::string report = output_of(example("tree").arg("0"));
  ASSERT_THAT(report, StartsWith("recovered: "));
  EXPECT_GE(first_number(report), 4000);
  EXPECT_EQ(json_integer(inspect(), "blocks"), first_number(report) + 1);
}

TEST_F(Examples, KmeansGoesOnToTheResultOfAnUndisturbedRun) {
  const Result undisturbed = example("kmeans").run();
  ASSERT_TRUE(undisturbed.ok()) << undisturbed;
  ASSERT_EQ(std::ranges::count(undisturbed.out, '\n'), 16);

  kill_after(example("kmeans"), "iteration 10\n");
  const Result resumed = example("kmeans").run();
  ASSERT_TRUE(resumed.ok()) << resumed;
  EXPECT_THAT(resumed.err, AllOf(Not(HasSubstr("iteration 10\n")), EndsWith("iteration 100\n")));
  EXPECT_EQ(resumed.out, undisturbed.out);
}

TEST_F(Examples, WordsCountsEachLineWholeOrNotAtAll) {
  write_file(dir_ / "text", "to be or not to be\nbe " + std::string(200, 'x') + "\n");
  EXPECT_THAT(example("words").stdin_from("text").run().err, HasSubstr("skipped a line"));
  EXPECT_EQ(example("words").stdin_from("text").run().out, "2 lines\n4 be\n4 to\n2 not\n2 or\n");
}

TEST_F(Examples, ThePipelineHandsWholeSpacesToTheGrantedProgramAlone) {
  const auto copy_named = [&](const std::string& name) {
    std::filesystem::copy_file(example_path("pipeline"), dir_ / name);
    return Command(dir_, {dir_ / name}).env("NVTHREADS_STORE", store_);
  };
  const Command reader = copy_named("reader");
  write_file(dir_ / "text", "to be or not to be\n");
  EXPECT_EQ(output_of(example("pipeline").arg("reader").stdin_from("text")), "");

  // More than a pipe holds, so it has begun to build when the write returns.
  Process unfinished = example("pipeline").arg("reader").piped_stdin().start();
  unfinished.write_input(std::string(kMiB, 'x'));
  kill_and_reap(unfinished);

  EXPECT_THAT(output_of(reader), testing::MatchesRegex("space [0-9]+: be=2 not=1 or=1 to=2\n"));
  EXPECT_EQ(output_of(copy_named("stranger")), "");
}

TEST_F(Examples, TheKeyValueStoreAnswersAndReportsItsExposure) {
  write_file(
      dir_ / "requests",
      "set a 1\nset a 123456789\nset b xy\nset b ab\nget a\nget b\ndel a\nget a\ndel a\nput a\nset c " +
          std::string(1025, 'x') + "\n");
  const Result result = example("kv").arg("3").stdin_from("requests").run();
  ASSERT_TRUE(result.ok()) << result;
  EXPECT_EQ(result.out,
            "stored\nstored\nstored\nstored\nvalue cbf43926 MTIzNDU2Nzg5\nvalue 9e83486d YWI=\n"
            "deleted\nmissing\nmissing\ninvalid\ninvalid\n");
  EXPECT_THAT(result.err, testing::MatchesRegex("exposed [0-9.]+% of the time; windows: [45], .* us\n"));
}

TEST_F(Examples, TheKeyValueStoreKeepsWhatItAnsweredBeforeAKill) {
  Process server = example("kv").arg("3").piped_stdin().start();
  server.write_input("set a ab\nset b 1\ndel b\nset c 1\n");
  ASSERT_TRUE(server.wait_for_output("deleted\n")) << server.err();
  kill_and_reap(server);
  write_file(dir_ / "requests", "get a\nget b\nget c\n");
  EXPECT_EQ(example("kv").stdin_from("requests").run().out, "value 9e83486d YWI=\nmissing\nmissing\n");
}

TEST_F(Examples, TheDemoShowsPigzAndARecoveredBank) {
  // A copy, because an ordinary user may not be able to read the checkout.
  std::filesystem::copy_file(source_dir() / "scripts/demo", dir_ / "demo");
  EXPECT_THAT(output_of(Command(dir_, {"bash", "demo"}).env("BUILD", build_dir() / "")),
              AllOf(HasSubstr("identical to native"), HasSubstr("\"private\""), HasSubstr("crashed"),
                    HasSubstr("accounts"), HasSubstr("recovered: "), EndsWith("(right)\n")));
}

}  // namespace
}  // namespace nvtest

// The examples and the demo do what they say, undisturbed and killed. Those that are not here are in
// mpi_test.cpp, api/names_test.cpp and their features' folders.
#include "support/store_fixture.h"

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

TEST_F(Examples, TheDemoShowsPigzAndARecoveredBank) {
  // A copy, because an ordinary user may not be able to read the checkout.
  std::filesystem::copy_file(source_dir() / "scripts/demo", dir_ / "demo");
  EXPECT_THAT(output_of(Command(dir_, {"bash", "demo"}).env("BUILD", build_dir() / "")),
              AllOf(HasSubstr("identical to native"), HasSubstr("\"private\""), HasSubstr("crashed"),
                    HasSubstr("accounts"), HasSubstr("recovered: "), EndsWith("(right)\n")));
}

}  // namespace
}  // namespace nvtest

// The pages of a mapped file that the job has not changed take no space in its store.
#include <sys/stat.h>

#include <numeric>

#include "resume/fixture.h"

namespace nvtest {
namespace {

class MappedInput : public testing::TestWithParam<std::string> {
 protected:
  MappedInput() {
    std::vector<uint64_t> words(4 << 20);
    std::iota(words.begin(), words.end(), 0);
    write_file(dir_ / "input", {reinterpret_cast<const char*>(words.data()), words.size() * sizeof words[0]});
  }

  // Without its copy of the library, whose size depends on the build.
  size_t store_mebibytes() const {
    size_t blocks = 0;
    for (const auto& entry : std::filesystem::recursive_directory_iterator(dir_ / "store")) {
      struct stat status {};
      if (entry.path().filename() != "job.library" && lstat(entry.path().c_str(), &status) == 0)
        blocks += status.st_blocks;
    }
    return blocks / 2048;
  }

  const TempDir dir_;
  const Command command_ = job(dir_, {program_path("resume/mapped_input"), GetParam()});
};

// The file has 32 MiB, and the program's own table 8.
TEST_P(MappedInput, TakesNoSpaceAndComesBack) {
  const Result result = command_.run();
  ASSERT_EQ(result.exit_code, kStopped) << result;
  EXPECT_LT(store_mebibytes(), 6);
  EXPECT_EQ(history_of(dir_, command_), GetParam() == "shared" ? "ksk." : "k.");
}

TEST_P(MappedInput, MustNotChangeMeanwhile) {
  ASSERT_EQ(command_.run().exit_code, kStopped);
  const auto time = std::filesystem::last_write_time(dir_ / "input");
  write_file(dir_ / "input", std::string(32 << 20, 'x'));
  std::filesystem::last_write_time(dir_ / "input", time + std::chrono::hours(1));
  const Result result = command_.run();
  EXPECT_EQ(result.exit_code, 1) << result;
  EXPECT_THAT(result.err, testing::HasSubstr("/input"));
}

INSTANTIATE_TEST_SUITE_P(, MappedInput, testing::Values("unwritten", "written", "pieces", "shared"),
                         [](const auto& each) { return each.param; });

}  // namespace
}  // namespace nvtest

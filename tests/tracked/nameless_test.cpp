// Without names, pages that a thread keeps coming back to stay open.
#include "tracked/fixture.h"

namespace nvtest {
namespace {

class Nameless : public TrackedFixture {
 protected:
  Command nameless(const std::string& name) const {
    return tracked(kDefaultPath, {"nameless", name})
        .env({{"LD_PRELOAD", library_path()}, {"NVTHREADS_PERSIST", "heap"}});
  }
};

TEST_F(Nameless, HotPagesOpen) {
  constexpr int kTablePages = 128;
  const long long opened = json_integer(statistics_of(nameless("fill_table")), "opened_pages");
  EXPECT_GE(opened, 2 * kTablePages);
  EXPECT_LT(opened, 8 * kTablePages);
}

TEST_F(Nameless, HotPagesReplayToTheSameBytes) {
  constexpr uint64_t kHeapStart = (uint64_t{48} << 40) + (uint64_t{1} << 30);
  const Result result = nameless("scatters_and_crashes").run();
  ASSERT_TRUE(was_killed(result));
  ASSERT_TRUE(tool({"recover", store_}).run().ok());
  const std::string expected = read_file(dir_ / "expected");
  const std::string image = read_file(store_ / "heap");
  EXPECT_TRUE(image.substr(std::stoull(result.out) - kHeapStart, expected.size()) == expected);
}

// Each of two threads fills 25 pages, 400 times.
TEST_F(Nameless, ScratchMemoryIsNeitherLoggedNorOpenedAgain) {
  const std::string statistics = statistics_of(nameless("frees_scratch"));
  EXPECT_LT(json_integer(statistics, "opened_pages"), 1000);
  EXPECT_LT(json_integer(statistics, "log_bytes"), 2 * kMiB);
}

}  // namespace
}  // namespace nvtest

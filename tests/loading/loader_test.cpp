// Getting into a program, beside the C library and the other libraries that it may have.
#include "support/store_fixture.h"

namespace nvtest {
namespace {

class Loading : public StoreFixture {};

TEST_F(Loading, HotCallsStopTrappingWhateverShapeTheCLibraryGivesThem) {
  const std::string statistics =
      statistics_of(Command(dir_, {program_path("loading/unaware_hot_calls")}).preload());
  EXPECT_GT(json_integer(statistics, "patched_sites"), 0) << statistics;
  // It makes each call 4,000 times.
  EXPECT_LT(json_integer(statistics, "traps"), 1000) << statistics;
}

// Each mapping costs time at every clone. With real guards, 200 stacks would be 400 mappings.
TEST_F(Loading, ManyStacksShareFewMappingsHoweverTheCLibraryWasCompiled) {
  const Result result = Command(dir_, {program_path("loading/unaware_many_stacks")}).preload().run();
  ASSERT_TRUE(passed(result));
  EXPECT_LT(std::stoi(result.out), 100);
}

// It finds pthread_create with dlsym(RTLD_NEXT), and calls that before our constructor has run.
TEST_F(Loading, JemallocKeepsItsBackgroundThreads) {
  const Result result = tool({"run", "--", program_path("conformance/lock/hand_over_hand")})
                            .env("LD_PRELOAD", "libjemalloc.so.2")
                            .env("MALLOC_CONF", "background_thread:true,stats_print:true,stats_print_opts:ab")
                            .run();
  EXPECT_TRUE(passed(result));
  EXPECT_THAT(result.err, testing::ContainsRegex("Background threads: [1-9]"));
}

}  // namespace
}  // namespace nvtest

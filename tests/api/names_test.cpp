// Layout versions, lists and renames, and the example that migrates a table with them.
#include <random>

#include "support/mode.h"
#include "support/store_fixture.h"

namespace nvtest {
namespace {

class Names : public StoreFixture,
              public testing::WithParamInterface<std::tuple<const char*, const char*>> {};

TEST_P(Names, SurviveACrash) {
  const auto [name, pages] = GetParam();
  expect_recovery(program({"api/names", name}).env("NVTHREADS_PAGES", pages));
  EXPECT_TRUE(ran_quietly(tool({"check", store_}).run()));
}

INSTANTIATE_TEST_SUITE_P(, Names,
                         testing::Combine(testing::Values("versions_must_match",
                                                          "the_list_has_each_name_once", "renaming_replaces",
                                                          "a_replaced_name_is_never_missing",
                                                          "naming_comes_last"),
                                          testing::Values("tracked", "private", "shared")));

class Migration : public StoreFixture {
 protected:
  Command release(const char* which) const { return example("migrate").arg(which); }
};

TEST_F(Migration, GoesOnAfterEachKillAndEndsWithOneRightTable) {
  std::mt19937_64 random(1);
  int resumed = 0;
  for (int round = 0; round < (soaking() ? 50 : 1) || (resumed == 0 && round < 20); ++round) {
    ASSERT_EQ(output_of(release("old").env("NVTHREADS_FRESH", "1")), "layout 1: 1000000 rows, 0 wrong\n");
    for (int longest_us = 4000;; longest_us += longest_us / 4) {
      Process process = release("new").start();
      process.wait_for_output("\n");
      std::this_thread::sleep_for(std::chrono::microseconds(random() % longest_us));
      process.signal(SIGKILL);
      const Result result = process.wait();
      ASSERT_TRUE(result.err.empty() && (result.ok() || result.signal == SIGKILL)) << result;
      resumed +=
          result.out.starts_with("migrating") && !result.out.starts_with("migrating from row 0") ? 1 : 0;
      if (result.out.ends_with("layout 2: 1000000 rows, 0 wrong\n")) break;
    }
    EXPECT_EQ(json_integer(inspect(), "blocks"), 1);
    EXPECT_THAT(release("old").run().err, HasSubstr("another layout"));
  }
  EXPECT_GT(resumed, 0);
}

}  // namespace
}  // namespace nvtest

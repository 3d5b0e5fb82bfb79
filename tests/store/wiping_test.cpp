// What a program has wiped and freed is in none of the store's files, nor in its copies.
#include "store/wiping_fixture.h"

namespace nvtest {
namespace {

TEST_P(Wiping, LeavesNothingOfASmallOrLargeBlock) {
  for (const size_t size : {100, 1200000}) {
    SCOPED_TRACE(size);
    run(size, "k");
    ASSERT_EQ(files_with_secret().size(), 3);
    run(size, "w");
    ASSERT_THAT(files_with_secret(), testing::IsEmpty());
    if (place() == "space" || place() == "pool") continue;
    run(size, "kgw");
    ASSERT_THAT(files_with_secret(), testing::IsEmpty()) << "after growing";
    if (place() == "domain") continue;
    run(size, "ksw");
    ASSERT_THAT(files_with_secret(), testing::IsEmpty()) << "after shrinking";
  }
  run(100, "hw");
  EXPECT_THAT(files_with_secret(), testing::IsEmpty()) << "after it was held";
  EXPECT_TRUE(passed(tool({"check", store_}).run()));
}

TEST_P(Wiping, LeavesNothingAfterAnExec) {
  run(1200000, "kwx");
  ASSERT_THAT(files_with_secret(), testing::IsEmpty());
  if (place() != "named") return;
  run(100, "hwx");
  ASSERT_THAT(files_with_secret(), testing::IsEmpty()) << "after it was held";
  run(100, "fkfwfkx");
  ASSERT_EQ(files_with_secret().size(), 3) << "after failed ones";
  EXPECT_TRUE(passed(tool({"check", "--replica", "replica", store_}).run()));
}

INSTANTIATE_TEST_SUITE_P(, Wiping,
                         testing::Combine(testing::Values("tracked", "private", "shared"),
                                          testing::Values("named", "heap"), testing::Values("store/wiper")),
                         name_of_wiping);

}  // namespace
}  // namespace nvtest

// The tests of store/wiping_test.cpp, in a space and a pool.
#include "store/wiping_fixture.h"

namespace nvtest {
namespace {

INSTANTIATE_TEST_SUITE_P(Spaces, Wiping,
                         testing::Combine(testing::Values("tracked", "private", "shared"),
                                          testing::Values("space", "pool"), testing::Values("spaces/wiper")),
                         name_of_wiping);

}  // namespace
}  // namespace nvtest

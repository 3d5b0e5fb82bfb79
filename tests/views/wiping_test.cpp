// The tests of store/wiping_test.cpp, in a persistent domain.
#include "store/wiping_fixture.h"

namespace nvtest {
namespace {

INSTANTIATE_TEST_SUITE_P(Views, Wiping,
                         testing::Combine(testing::Values("tracked", "private", "shared"),
                                          testing::Values("domain"), testing::Values("views/wiper")),
                         name_of_wiping);

}  // namespace
}  // namespace nvtest
